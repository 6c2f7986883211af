"""The batches that one worker trains on."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

from scaleda.batching.batch import Batch
from scaleda.batching.loader import BatchLoader
from scaleda.batching.plan import BatchPlan
from scaleda.dataset.splits import Split
from scaleda.errors import ScaledaError
from scaleda.training.distributed import Communicator
from scaleda.training.job import TrainingJob

_SAMPLE_WORDS, _SAMPLE_NUMBERS, _SAMPLE_GROUP_ROWS = 8_000_000, 30_000_000, 2_000
_T = TypeVar("_T")


class WorkerBatches:
    """Reads this worker's share of every step of a job."""

    def __init__(self, job: TrainingJob, comm: Communicator) -> None:
        self._job, self._comm = job, comm
        self._loader = BatchLoader(job.source)
        self._plans: dict[Split, BatchPlan] = {}

    def epoch(self, split: Split, epoch: int, skip: int = 0) -> Iterator[tuple[Batch, float]]:
        """This worker's share of each step, with the share of the epoch that came before."""
        settings, comm = self._job.settings, self._comm
        if split not in self._plans:
            self._plans[split] = self._job.plan(split)
        seed = settings.seed + (epoch << 32)
        batches = (
            (
                self._loader.load(s, s.share(comm.rank, comm.size), settings.batch_items, seed),
                s.progress,
            )
            for s in islice(self._plans[split].steps(settings.seed, epoch), skip, None)
        )
        return batches if comm.device.type == "cpu" else _ahead(batches)

    def sample(self, split: Split) -> Batch:
        """A random batch as large as memory comfortably holds: all of a small dataset."""
        stats, seed = self._job.stats, self._job.settings.seed
        budget = _SAMPLE_WORDS * stats.items // max(1, stats.words)
        if stats.vector_length:
            budget = _SAMPLE_NUMBERS // stats.vector_length
        step = next(self._job.plan(split, max(1, budget)).steps(seed, 0), None)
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
