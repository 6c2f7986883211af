"""The batches that one worker trains on."""

from collections.abc import Iterator
from itertools import islice, pairwise

import numpy as np

from scaleda.arrays.dense import UNKNOWN
from scaleda.batching.batch import Batch
from scaleda.batching.loader import BatchLoader
from scaleda.batching.plan import BatchPlan, pack
from scaleda.dataset.splits import EVERYTHING, Split
from scaleda.models.spreading.seeds import MOST_LABELS
from scaleda.training.distributed import Communicator
from scaleda.training.job import TrainingJob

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
        numbers = stats.vector_length + source.featuriser.soft_targets + tags
        words = stats.words / stats.rows * (_TERM_BYTES if stats.terms else _WORD_BYTES)
        if source.dataset.manifest.rows * (_ROW_BYTES + 4 * numbers + words) > most_bytes:
            return None
        return Batch.join([batch for _, batch in source.batches(EVERYTHING)])

    def sample(self, split: Split) -> Batch:
        """The batch that the first weights are made from."""
        return self._job.sample(split)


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

    def sample(self, split: Split) -> Batch:
        return self._sample


class ExtendedBatches(WorkerBatches):
    """Trains on a sample to which the job adds labels. Validation reads the data as it is.

    The first worker adds the labels, so that all hold the same.
    """

    def __init__(self, job: TrainingJob, comm: Communicator) -> None:
        super().__init__(job, comm)
        assert job.add_labels is not None
        splits = dict.fromkeys([job.training(False), job.training(job.settings.refit)])
        mine = {s: job.add_labels(job, self._read(s)) for s in splits} if not comm.rank else {}
        samples = comm.all_gather_objects(mine)[0]
        self._samples = {split: SampleBatches(job, each, comm) for split, each in samples.items()}

    def epoch(self, split: Split, epoch: int, skip: int = 0, whole: Batch | None = None) -> Steps:
        if split in self._samples:
            return self._samples[split].epoch(split, epoch, skip, whole)
        return super().epoch(split, epoch, skip, whole)

    def whole(self, split: Split, most_bytes: int) -> Batch:
        return self.sample(split)

    def sample(self, split: Split) -> Batch:
        return self._samples[split].sample(split)

    def _read(self, split: Split) -> Batch:
        """The labelled rows of a split, and a sample of the others."""
        if self._job.stats.labelled_items:
            return _with_labelled_items(self._job, split)
        return Batch.join(
            [labelled_groups(self._job, split), self._job.sample(split, labelled=False)]
        )


def labelled_groups(job: TrainingJob, split: Split) -> Batch:
    """As many of the groups that have labels, or whose items have, as memory comfortably holds."""
    if not job.stats.labelled_items:
        return job.sample(split, labelled=True)
    sample = _with_labelled_items(job, split)
    return sample.take(np.flatnonzero(sample.has_labels))


def _with_labelled_items(job: TrainingJob, split: Split) -> Batch:
    """A sample of a split. If labelled items are few, those that it lacks are searched for."""
    sample = job.sample(split)
    if (sample.item_labels != UNKNOWN).sum() >= min(MOST_LABELS, job.stats.labelled_items):
        return sample
    found, size = [sample], 0
    for _, batch in job.source.batches(split):
        items = batch.labelled_items()
        found.append(items.take(np.flatnonzero(~np.isin(items.keys, sample.keys))))
        if (size := size + len(found[-1])) >= MOST_LABELS:
            break
    return Batch.join(found)
