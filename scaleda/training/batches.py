"""The batches that one worker trains on."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice, pairwise
from typing import TypeVar

import numpy as np

from scaleda.batching.batch import Batch
from scaleda.batching.loader import BatchLoader
from scaleda.batching.plan import BatchPlan, pack
from scaleda.dataset.splits import Split
from scaleda.training.distributed import Communicator
from scaleda.training.job import TrainingJob

_SAMPLE_WORDS, _SAMPLE_NUMBERS, _SAMPLE_GROUP_ROWS = 8_000_000, 30_000_000, 2_000
_SAMPLE_RAW_ROWS = 256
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

    def sample(self, split: Split, share: float = 1.0, labelled: bool | None = None) -> Batch:
        """A random batch with a `share` of a split, or as much as memory comfortably holds.

        `labelled` keeps only the groups with, or only those without, a label.
        """
        stats, seed = self._job.stats, self._job.settings.seed
        budget = _SAMPLE_WORDS * stats.items // max(1, stats.words)
        if numbers := stats.vector_length + self._job.source.featuriser.teacher_width:
            budget = min(budget, _SAMPLE_NUMBERS // numbers)
        if self._job.source.featuriser.raw:  # every row will go through a pretrained network
            budget = _SAMPLE_RAW_ROWS
        if share < 1:
            known = stats.groups_with_labels / stats.groups if not stats.labelled_items else 1
            budget = min(budget, round(share * stats.items * (known if labelled else 1 - known)))
        batches, size = [], 0
        for step in self._job.plan(split, max(1, budget), labelled).steps(seed, 0):
            batches.append(self._loader.load(step, step.groups, _SAMPLE_GROUP_ROWS, seed))
            if (size := size + step.groups["cost"].sum()) >= budget / 2:
                break
        return Batch.join(batches or [self._job.source.featuriser.collate([], np.zeros(0, int))])


class SampleBatches(WorkerBatches):
    """Trains on a batch that is already in memory, whatever the split, as trials of tuning do."""

    def __init__(self, job: TrainingJob, sample: Batch, comm: Communicator) -> None:
        self._job, self._sample, self._comm = job, sample, comm

    def epoch(self, split: Split, epoch: int, skip: int = 0) -> Iterator[tuple[Batch, float]]:
        sample, budget = self._sample, self._job.settings.batch_items
        costs = sample.words.lengths if self._job.stats.words_are_items else np.diff(sample.offsets)
        order = np.random.default_rng([self._job.settings.seed, epoch]).permutation(len(sample))
        steps = pairwise(pack(costs.clip(1, budget)[order], budget))
        for start, end in islice(steps, skip, None):
            yield (
                sample.take(order[start + self._comm.rank : end : self._comm.size]),
                start / len(order),
            )

    def sample(self, split: Split, share: float = 1.0, labelled: bool | None = None) -> Batch:
        return self._sample


def _ahead(values: Iterable[_T]) -> Iterator[_T]:
    """Make the next value in a thread while the caller feeds the GPU."""
    iterator = iter(values)
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, iterator, None)
        while (value := coming.result()) is not None:
            coming = pool.submit(next, iterator, None)
            yield value
