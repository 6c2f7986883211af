"""Calibrating on validation groups, with weights that were not trained on them."""

import logging

import numpy as np
import torch

from scaleda.data.batch import UNKNOWN
from scaleda.models.protocol import TopicModel
from scaleda.scoring.calibration import Calibration, TagRule
from scaleda.training.job import Job

log = logging.getLogger(__name__)
_MOST_ROWS = 300_000


@torch.no_grad()
def calibrate(network: TopicModel, job: Job) -> Calibration:
    if job.shape.task != "multilabel":
        return Calibration()
    answers, truths = [], []
    for _, batch in job.source.sample(job.validation, _MOST_ROWS):
        labels, is_known = network.infer(batch, items=False).labels, batch.labels != UNKNOWN
        assert labels is not None
        answers.append(labels.cpu().numpy()[is_known])
        truths.append(batch.targets[is_known])
    if not sum(map(len, truths)):
        log.info("No labelled group was set aside for validation, so every tag's threshold is 0.5.")
        return Calibration()
    return Calibration(tags=TagRule.fit(np.concatenate(answers), np.concatenate(truths)))
