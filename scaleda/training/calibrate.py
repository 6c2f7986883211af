"""Calibrating on validation groups, with weights that were not trained on them."""

import numpy as np
import torch
from torch import Tensor

from scaleda.arrays.dense import UNKNOWN, Array
from scaleda.models.base import TopicModel
from scaleda.tasks.calibration import Calibration, CalibrationCurve, TagThresholds
from scaleda.training.job import TrainingJob

_MOST_ROWS = 300_000
_LEAST_ANSWERS = 20
_Judged = tuple[Array, Array]  # answers, and what they should have been


@torch.no_grad()
def calibrate(network: TopicModel, job: TrainingJob) -> Calibration:
    stats = job.stats
    if stats.task in (None, "regression"):
        return Calibration()
    groups, items = [], []
    for _, batch in job.source.sample(job.validation, _MOST_ROWS):
        inference = network.infer(batch, items=bool(stats.labelled_items))
        assert inference.labels is not None
        if stats.task == "multilabel":
            known = batch.labels != UNKNOWN
            groups.append((inference.labels.cpu().numpy()[known], batch.targets[known]))
        else:
            groups.append(_best(inference.labels, batch.labels))
        if inference.items is not None:
            items.append(_best(inference.items, batch.item_labels))
    if stats.task == "multiclass":
        return Calibration(groups=_curve(*_joined(groups)), items=_curve(*_joined(items)))
    probabilities, truths = _joined(groups)
    if len(truths) < _LEAST_ANSWERS:
        return Calibration()
    rule = TagThresholds.fit(probabilities, truths)
    is_right = (rule.choose(probabilities) == truths).all(1)
    return Calibration(tags=rule, groups=_curve(rule.probability(probabilities), is_right))


def _best(probabilities: Tensor, labels: Array) -> _Judged:
    """For the rows with a label, the largest probability, and whether it is that label's."""
    known = probabilities.cpu().numpy()[labels != UNKNOWN]
    return known.max(1), known.argmax(1) == labels[labels != UNKNOWN]


def _joined(parts: list[_Judged]) -> _Judged:
    answers, truths = zip(*parts or [(np.zeros(0), np.zeros(0))], strict=True)
    return np.concatenate(answers), np.concatenate(truths)


def _curve(probabilities: Array, is_right: Array) -> CalibrationCurve | None:
    return (
        CalibrationCurve.fit(probabilities, is_right) if len(is_right) >= _LEAST_ANSWERS else None
    )
