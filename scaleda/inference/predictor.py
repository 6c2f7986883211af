"""The one object that scores rows: from a source of whole groups to scored batches."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from scaleda.artifact.saved_model import SavedModel
from scaleda.batching.batch import Batch
from scaleda.inference.options import ScoreOptions
from scaleda.inference.sources import Run, Source
from scaleda.inference.tables import Scores, TableBuilder
from scaleda.models.scorer import Inference
from scaleda.threads import map_in_threads

_T = TypeVar("_T")


class ScoredBatch(NamedTuple):
    """Some stored rows, the batch that they made, the model's raw output, and the result tables."""

    rows: pa.Table
    batch: Batch
    inference: Inference
    scores: Scores


@dataclass(frozen=True)
class Predictor:
    """Scores whole groups with a trained model, on one device."""

    model: SavedModel
    options: ScoreOptions = field(default_factory=ScoreOptions)
    device: str = "cpu"

    def __post_init__(self) -> None:
        self.model.scorer.move_to(self.device)

    @property
    def uses_threads(self) -> bool:
        """Whether several batches should be tokenised and scored at once.

        A pretrained network uses all cores by itself, and so does PyTorch on a CPU.
        """
        return self.model.scorer.ops.shares_cores and not self.model.embedders

    def score(
        self, source: Source, earlier: Any = None, in_threads: bool = False
    ) -> Iterator[ScoredBatch]:
        """The source's groups in order, a batch at a time.

        `earlier` is a sparse matrix of the groups' earlier topic counts. A very large group comes
        in pieces, each of which has the whole group's row.
        """
        tables = TableBuilder(self.model, source.types, self.options)
        return self.over_runs(partial(self._score_run, tables, earlier), source, in_threads)

    def over_runs(
        self, work: Callable[[Run], Iterable[_T]], source: Source, in_threads: bool
    ) -> Iterator[_T]:
        """The results of `work` for each of the source's runs, in order."""
        for embedder in self.model.embedders.values() if self.device != "cpu" else ():
            embedder.warn_if_gpu_is_idle()
        runs = source.runs(self.device)
        if in_threads and self.uses_threads:
            return chain.from_iterable(map_in_threads(lambda run: list(work(run)), runs))
        return chain.from_iterable(map(work, runs))

    def _score_run(self, tables: TableBuilder, earlier: Any, run: Run) -> Iterator[ScoredBatch]:
        scorer, whole = self.model.scorer, None
        pairs = run.batches if earlier is None else partial(_with_memory, run, earlier[run.groups])
        infer: Callable[[Batch], Inference]
        infer = partial(scorer.infer, items=self.options.words or not self.model.reads_documents)
        if run.is_one_group:
            infer = scorer.infer_streaming(lambda: (batch for _, batch in pairs()))
            whole = np.sum([tables.totals(batch, infer(batch)) for _, batch in pairs()], 0)
        for rows, batch in pairs():
            inference = infer(batch)
            yield ScoredBatch(rows, batch, inference, tables.build(rows, batch, inference, whole))


def _with_memory(run: Run, earlier: Any) -> Iterator[tuple[pa.Table, Batch]]:
    first = 0
    for rows, batch in run.batches():
        yield rows, replace(batch, memory=earlier[first : first + len(batch)].toarray())
        first += 0 if run.is_one_group else len(batch)
