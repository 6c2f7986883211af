"""Fitting confidence and tag thresholds on the validation groups, after training."""

import numpy as np
import torch

from scaleda.arrays.dense import UNKNOWN
from scaleda.models.base import TopicModel
from scaleda.tasks.calibration import Calibration, fit_curve
from scaleda.training.job import TrainingJob

_MOST_ROWS = 300_000


@torch.no_grad()
def calibrate(network: TopicModel, job: TrainingJob) -> Calibration:
    """The calibration of a `network` whose weights were not trained on the validation groups."""
    task, has_item_labels = network.task, bool(job.stats.labelled_items)
    if not task.classes:
        return Calibration()
    groups, items = [], []
    for _, batch in job.source.sample(job.validation, _MOST_ROWS):
        inference = network.infer(batch, items=has_item_labels)
        assert inference.labels is not None
        known = batch.labels != UNKNOWN
        groups.append(
            task.calibration_sample(inference.labels.cpu().numpy()[known], batch.targets[known])
        )
        if inference.items is not None:
            known = batch.item_labels != UNKNOWN
            items.append(
                task.calibration_sample(
                    inference.items.cpu().numpy()[known], batch.item_labels[known]
                )
            )
    if not groups:
        return Calibration()
    calibration = task.calibrate(*map(np.concatenate, zip(*groups, strict=True)))
    curve = fit_curve(*map(np.concatenate, zip(*items, strict=True))) if items else None
    return calibration.model_copy(update={"items": curve})
