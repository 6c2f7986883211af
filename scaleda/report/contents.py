"""What the topics hold of the rows that a report is about: their sizes, shares and examples."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from scaleda.arrays.dense import contiguous, to_mask
from scaleda.arrays.hashing import uniform
from scaleda.artifact.saved_model import SavedModel
from scaleda.batching.source import DataSource
from scaleda.dataset.validation import copy_counts
from scaleda.evaluation.shares import Shares, count_shares
from scaleda.inference.options import ScoreOptions
from scaleda.inference.predictor import Predictor, ScoredBatch
from scaleda.inference.scored_rows import ScoredRows
from scaleda.inference.sources import SampleSource
from scaleda.inputs.columns import Columns
from scaleda.report.breakdowns import Breakdown, report_dimensions
from scaleda.report.examples import BestRows, Quote
from scaleda.report.options import ReportOptions
from scaleda.storage.location import Location

_QUOTES, _PICTURES, _LEAST_EACH, _MOST_EACH = 3000, 600, 2, 12  # of each of the two kinds
_FULL_TEXT = 12  # words; a shorter text is too easily pure to be typical
_SALT = 7


@dataclass(frozen=True)
class Contents:
    """The topics' shares of all rows and of some parts of them, and examples of each topic."""

    rows: int
    is_sample: bool
    overall: Shares  # with one cell, or with none if no row has evidence
    breakdowns: list[Breakdown]
    mean_fit: float  # the mean share of a row's largest topic
    _typical: BestRows
    _random: BestRows

    @classmethod
    def read(
        cls, model: SavedModel, source: DataSource, options: ReportOptions, scratch: Location
    ) -> Self:
        """Score the rows. Their answers wait in `scratch` to be counted."""
        columns = source.dataset.manifest.columns
        each = (_PICTURES if columns.image else _QUOTES) // len(model.topics)
        each = min(max(each, _LEAST_EACH), _MOST_EACH) * options.shows_rows
        typical, random = BestRows(columns, each), BestRows(columns, each)
        file, rows, fits, writer = scratch / "answers.parquet", 0, 0.0, None
        with ExitStack() as files:
            for scored in Predictor(model, ScoreOptions(top=1)).score(
                SampleSource(source, most_rows=options.most_rows)
            ):
                answers = scored.scores.groups if model.reads_documents else scored.scores.items
                assert answers is not None
                rows += len(answers)
                fits += _add_examples(model, scored, answers, typical, random)
                if writer is None:
                    sink = files.enter_context(file.writer())
                    writer = files.enter_context(pq.ParquetWriter(sink, answers.schema))
                writer.write_table(answers)
        numbers = {topic.topic: k for k, topic in enumerate(model.topics)}
        counted = cls.count([(ScoredRows.of_file(file, rows), numbers)], options, columns)
        is_sample = rows < sum(shard.rows for shard in source.dataset.manifest.shards)
        mean_fit = fits / max(1, counted.overall.rows.sum())
        return replace(
            counted, is_sample=is_sample, mean_fit=mean_fit, _typical=typical, _random=random
        )

    @classmethod
    def count(
        cls,
        parts: Sequence[tuple[ScoredRows, dict[str, int]]],
        options: ReportOptions,
        columns: Columns,
    ) -> Self:
        """The shares in some scores, with no examples. `parts` are as for `count_shares`."""
        overall, scores = count_shares(parts, ()), [rows for rows, _ in parts]
        cuts = report_dimensions(scores, options) if len(overall.rows) else []
        breakdowns = [Breakdown.of(cut, count_shares(parts, [cut]), overall) for cut in cuts]
        none = BestRows(columns, 0)
        return cls(sum(rows.rows for rows in scores), False, overall, breakdowns, 0, none, none)

    def examples(self, topic: int) -> tuple[list[Quote], list[Quote]]:
        """A topic's most typical rows and some others at random, with no content twice."""
        seen: set[object] = set()
        typical, random = list[Quote](), list[Quote]()
        for best, quotes in ((self._typical, typical), (self._random, random)):
            for quote in best.quotes(topic):
                if (content := quote.thumbnail or quote.text or quote.id) not in seen:
                    seen.add(content)
                    quotes.append(quote)
        return typical, random


def _add_examples(
    model: SavedModel, scored: ScoredBatch, answers: pa.Table, typical: BestRows, random: BestRows
) -> float:
    """Offer the rows that have evidence, but no copies, and sum their largest topics' shares."""
    batch, chosen = (
        scored.batch,
        to_mask(contiguous(pc.not_equal(answers["status"], "no_evidence"))),
    )
    topics = pc.index_in(answers["topic"], model.topic_ids).to_numpy()[chosen]
    fits = contiguous(answers["topics"]).flatten().field("share").to_numpy()[chosen]
    lengths = batch.words.lengths[chosen] if model.vocabulary else _FULL_TEXT
    rows = scored.rows.filter(chosen)
    is_original, scores = (
        copy_counts(rows) > 0,
        fits * np.minimum(1, np.divide(lengths, _FULL_TEXT)),
    )
    typical.add(rows.filter(is_original), topics[is_original], scores[is_original])
    # Each row stands as a group of its own, so that all rows have the same chance.
    keys = batch.keys[chosen].view(np.uint64)
    alone = rows.set_column(rows.column_names.index("key"), "key", [keys.view(np.int64)])
    random.add(alone.filter(is_original), topics[is_original], uniform(keys, _SALT)[is_original])
    return float(fits.sum())
