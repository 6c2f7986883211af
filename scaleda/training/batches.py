"""The batches that one worker trains on."""

from collections.abc import Iterator
from itertools import islice, pairwise

import numpy as np

from scaleda.batching.batch import Batch
from scaleda.batching.loader import BatchLoader
from scaleda.batching.plan import BatchPlan, pack
from scaleda.dataset.splits import EVERYTHING, Split
from scaleda.training.distributed import Communicator
from scaleda.training.job import TrainingJob

_SAMPLE_WORDS, _SAMPLE_NUMBERS, _SAMPLE_GROUP_ROWS = 8_000_000, 30_000_000, 2_000
_SAMPLE_RAW_ROWS = 256
_ROW_BYTES, _WORD_BYTES, _TERM_BYTES = 80, 16, 48  # about what each takes in a prepared batch
Steps = Iterator[tuple[Batch, float]]  # each with the share of the epoch that came before


class WorkerBatches:
    """Reads this worker's share of every step of a job."""

    def __init__(self, job: TrainingJob, comm: Communicator) -> None:
        self._job, self._comm = job, comm
        self._loader = BatchLoader(job.source)
        self._plans: dict[Split, BatchPlan] = {}

    def epoch(self, split: Split, epoch: int, skip: int = 0, whole: Batch | None = None) -> Steps:
        """This worker's share of each step.

        Given a result of `whole`, whose inputs may have been replaced, the rows come from that.
        """
        settings, comm, loader = self._job.settings, self._comm, self._loader
        if split not in self._plans:
            self._plans[split] = self._job.plan(split)
        seed = settings.seed + (epoch << 32)
        for step in islice(self._plans[split].steps(settings.seed, epoch), skip, None):
            share = step.share(comm.rank, comm.size), settings.batch_items, seed
            batch = loader.load(step, *share) if whole is None else loader.pick(whole, *share)
            yield batch, step.progress

    def whole(self, split: Split, most_bytes: int) -> Batch | None:
        """One batch with all the rows that steps draw from, unless it would be too large."""
        source, stats = self._job.source, self._job.stats
        tags = len(stats.classes) * (stats.task == "multilabel")
        numbers = stats.vector_length + source.featuriser.teacher_width + tags
        words = stats.words / stats.rows * (_TERM_BYTES if stats.terms else _WORD_BYTES)
        if source.dataset.manifest.rows * (_ROW_BYTES + 4 * numbers + words) > most_bytes:
            return None
        return Batch.join([batch for _, batch in source.batches(EVERYTHING)])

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

    def epoch(self, split: Split, epoch: int, skip: int = 0, whole: Batch | None = None) -> Steps:
        sample, budget = self._sample, self._job.settings.batch_items
        costs = sample.words.lengths if self._job.stats.words_are_items else np.diff(sample.offsets)
        order = np.random.default_rng([self._job.settings.seed, epoch]).permutation(len(sample))
        steps = pairwise(pack(costs.clip(1, budget)[order], budget))
        for start, end in islice(steps, skip, None):
            groups = order[start + self._comm.rank : end : self._comm.size]
            yield (sample if whole is None else whole).take(groups), start / len(order)

    def whole(self, split: Split, most_bytes: int) -> Batch:
        return self._sample

    def sample(self, split: Split, share: float = 1.0, labelled: bool | None = None) -> Batch:
        return self._sample
