"""The samples that tuning trains and judges its candidates on."""

import numpy as np

from scaleda.arrays.dense import inverse_permutation
from scaleda.batching.batch import Batch
from scaleda.dataset.splits import Split
from scaleda.dataset.stats import DatasetStats
from scaleda.training.job import TrainingJob

_SAMPLE_GROUPS, _SAMPLE_ROWS, _SAMPLE_WORDS = 20_000, 50_000, 2_000_000


def sample_shares(stats: DatasetStats) -> tuple[float, float]:
    """The shares of the labelled and of the other groups that tuning uses."""
    most = stats.groups * min(
        _SAMPLE_GROUPS / stats.groups,
        _SAMPLE_ROWS / (stats.groups if stats.has_passages else stats.rows),
        _SAMPLE_WORDS / max(1, stats.words),
    )
    if stats.labelled_items:  # the groups that have those cannot be picked out
        return (min(1, most / stats.groups),) * 2
    others = stats.groups - stats.labelled_groups
    return min(1, most / max(1, stats.labelled_groups)), min(1, most / max(1, others))


class Folds:
    """The sample of each candidate's data, dealt into folds with equal shares of each class."""

    def __init__(self, count: int) -> None:
        self.count, self._samples = count, dict[tuple[int, Split, bool], Batch]()

    def split(self, job: TrainingJob, fold: int) -> tuple[Batch, Batch]:
        """The groups to train on, and the labelled groups that the fold holds out."""
        known, new = self._labelled(job, fold)
        stats = job.stats
        if (
            job.uses_unlabelled
            and not stats.labelled_items
            and stats.labelled_groups < stats.groups
        ):
            known = Batch.join([known, self._sample(job, job.training(True), False)])
        return known, new

    def _labelled(self, job: TrainingJob, fold: int) -> tuple[Batch, Batch]:
        sample = self._sample(job, job.training(True), True)
        judged, keys = sample.judged(), sample.group_keys
        order = np.lexsort((keys, judged.labels, ~judged.has_labels))
        is_dealt = (inverse_permutation(order) % self.count == fold) & judged.has_labels
        is_held = np.isin(keys, keys[is_dealt])  # copies with other labels have the same key
        return sample.take(order[~is_held[order]]), judged.take(np.flatnonzero(is_dealt))

    def _sample(self, job: TrainingJob, split: Split, labelled: bool) -> Batch:
        if (key := (id(job.source), split, labelled)) not in self._samples:
            share = sample_shares(job.stats)[not labelled]
            self._samples[key] = job.sample(split, share, labelled)
        return self._samples[key]


class ValidationFold(Folds):
    """One fold, which holds out the groups that a fine-tuned network has not learned from."""

    def __init__(self, validation: Split) -> None:
        super().__init__(1)
        self._validation = validation

    def _labelled(self, job: TrainingJob, fold: int) -> tuple[Batch, Batch]:
        training = Split(low=self._validation.high, high=job.training(True).high)
        return self._sample(job, training, True), self._sample(job, self._validation, True).judged()
