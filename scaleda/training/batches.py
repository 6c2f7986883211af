"""One worker's batches."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

from scaleda.data.batch import Batch
from scaleda.data.loader import Loader
from scaleda.data.plan import Plan
from scaleda.data.splits import Part
from scaleda.errors import ScaledaError
from scaleda.training.job import Job
from scaleda.training.ranks import Ranks

_SAMPLE_WORDS, _SAMPLE_NUMBERS, _SAMPLE_GROUP_ROWS = 8_000_000, 30_000_000, 2_000
_T = TypeVar("_T")


class Batches:
    def __init__(self, job: Job, ranks: Ranks) -> None:
        self._job, self._ranks = job, ranks
        self._loader = Loader(job.source)
        self._plans: dict[Part, Plan] = {}

    def epoch(self, part: Part, epoch: int, skip: int = 0) -> Iterator[tuple[Batch, float]]:
        """This worker's share of each step, with the share of the epoch that came before."""
        settings, ranks = self._job.settings, self._ranks
        if part not in self._plans:
            self._plans[part] = self._job.plan(part)
        seed = settings.seed + (epoch << 32)
        batches = (
            (
                self._loader.load(s, s.share(ranks.rank, ranks.size), settings.batch_items, seed),
                s.progress,
            )
            for s in islice(self._plans[part].steps(settings.seed, epoch), skip, None)
        )
        return batches if ranks.device.type == "cpu" else _ahead(batches)

    def sample(self, part: Part) -> Batch:
        """A random batch as large as memory comfortably holds: all of a small dataset."""
        shape, seed = self._job.shape, self._job.settings.seed
        budget = _SAMPLE_WORDS * shape.items // max(1, shape.words)
        if shape.vector_length:
            budget = _SAMPLE_NUMBERS // shape.vector_length
        step = next(self._job.plan(part, max(1, budget)).steps(seed, 0), None)
        if step is None:
            raise ScaledaError("No group is left to train on. Set validation=0 and holdout=false.")
        return self._loader.load(step, step.groups, _SAMPLE_GROUP_ROWS, seed)


def _ahead(values: Iterable[_T]) -> Iterator[_T]:
    """Make the next value in a thread while the caller feeds the GPU."""
    iterator = iter(values)
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, iterator, None)
        while (value := coming.result()) is not None:
            coming = pool.submit(next, iterator, None)
            yield value
