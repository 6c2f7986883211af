"""Training on a sample in memory, to which a taxonomy's examples and spread labels were added."""

from dataclasses import replace

import numpy as np

from scaleda.arrays.dense import UNKNOWN
from scaleda.batching.batch import Batch
from scaleda.dataset.splits import Split
from scaleda.models.spreading.batches import most_points, spreads_to_items
from scaleda.models.spreading.seeds import MOST_LABELS
from scaleda.training.batches import SampleBatches, Steps, WorkerBatches
from scaleda.training.distributed import Communicator
from scaleda.training.job import TrainingJob


def with_more_labels(job: TrainingJob, sample: Batch) -> Batch:
    """The sample with the examples of the job's taxonomy, and with its labels spread, if asked."""
    if not job.adds_labels:
        return sample
    examples, source = _examples(job), job.source
    if not job.spreading:
        is_used = sample.has_labels | bool(job.uses_unlabelled and job.stats.groups_with_labels)
        return Batch.join([examples, sample.take(np.flatnonzero(is_used))])
    vocabulary, seed = source.featuriser.vocabulary, job.settings.seed
    return job.spreading(examples, _affordable(job, sample, job.spreading.topics), vocabulary, seed)


def _affordable(job: TrainingJob, sample: Batch, topics: int) -> Batch:
    """Every label of a sample, and as many of its other groups as spreading can take."""
    order, most = np.argsort(sample.group_keys, kind="stable"), most_points(topics)
    if not spreads_to_items(job.stats):
        is_free = sample.labels[order] == UNKNOWN
        return sample.take(order[~is_free | (is_free.cumsum() <= most)])
    count = 1 + np.diff(sample.offsets)[order].cumsum().searchsorted(most)
    return Batch.join([sample.take(order[:count]), _labelled_items(sample.take(order[count:]))])


def _labelled_items(batch: Batch) -> Batch:
    return batch.apart().take(np.flatnonzero(batch.item_labels != UNKNOWN))


def _examples(job: TrainingJob) -> Batch:
    featuriser, rows = job.source.featuriser, job.source.examples
    if rows is None:
        return featuriser.collate([], np.zeros(0, int))
    batch = featuriser.whole(rows, np.arange(len(rows) + 1))
    return replace(batch, item_labels=batch.labels) if spreads_to_items(job.stats) else batch


class SpreadBatches(WorkerBatches):
    """The first worker adds the labels, so that all hold the same. Validation stays as it is."""

    def __init__(self, job: TrainingJob, comm: Communicator) -> None:
        super().__init__(job, comm)
        splits = dict.fromkeys([job.training(False), job.training(job.settings.refit)])
        mine = {s: with_more_labels(job, self._read(s)) for s in splits} if not comm.rank else {}
        samples = comm.all_gather_objects(mine)[0]
        self._samples = {split: SampleBatches(job, each, comm) for split, each in samples.items()}

    def epoch(self, split: Split, epoch: int, skip: int = 0, whole: Batch | None = None) -> Steps:
        if split in self._samples:
            return self._samples[split].epoch(split, epoch, skip, whole)
        return super().epoch(split, epoch, skip, whole)

    def whole(self, split: Split, most_bytes: int) -> Batch:
        return self.sample(split)

    def sample(self, split: Split, share: float = 1.0, labelled: bool | None = None) -> Batch:
        return self._samples[split].sample(split)

    def _read(self, split: Split) -> Batch:
        """The labelled rows of a split, and a sample of the others."""
        if self._job.stats.labelled_items:
            return _with_labelled_items(self._job, split)
        return Batch.join(
            [labelled_groups(self._job, split), super().sample(split, labelled=False)]
        )


def labelled_groups(job: TrainingJob, split: Split) -> Batch:
    """As many of the groups that have labels, or whose items have, as memory comfortably holds."""
    if not job.stats.labelled_items:
        return WorkerBatches(job, Communicator()).sample(split, labelled=True)
    sample = _with_labelled_items(job, split)
    return sample.take(np.flatnonzero(sample.has_labels))


def _with_labelled_items(job: TrainingJob, split: Split) -> Batch:
    """A sample of a split. If labelled items are few, those that it lacks are searched for."""
    sample = WorkerBatches(job, Communicator()).sample(split)
    if (sample.item_labels != UNKNOWN).sum() >= min(MOST_LABELS, job.stats.labelled_items):
        return sample
    found, size = [sample], 0
    for _, batch in job.source.batches(split):
        items = _labelled_items(batch)
        found.append(items.take(np.flatnonzero(~np.isin(items.keys, sample.keys))))
        if (size := size + len(found[-1])) >= MOST_LABELS:
            break
    return Batch.join(found)
