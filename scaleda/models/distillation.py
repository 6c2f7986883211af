"""Teaching a model the answers that another one gave to each row."""

from typing import Any

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from scaleda.arrays.dense import Array
from scaleda.batching.batch import Batch
from scaleda.dataset.validation import SOFT_TARGETS
from scaleda.models.base import StepContext, Trainable
from scaleda.models.logistic_lda.model import LogisticLDA
from scaleda.models.logistic_lda.pooled import PooledModel
from scaleda.models.logistic_lda.start import start_features
from scaleda.ops.torch.noise import Noise
from scaleda.tasks.heads import build_head
from scaleda.text.vocabulary import Vocabulary

_LEAST_SHARE = 0.02  # of a row, for a topic to count in the weights of its terms


class Distillation(Trainable):
    """Trains a `student` on the teacher's `row_outputs` (Hinton and others, 2015).

    Those come before the group updates. The student keeps the teacher's updates, so that it
    imitates the teacher in groups of any size.
    """

    PREPARES_ROWS = True

    def __init__(self, student: LogisticLDA | PooledModel, head: dict[str, Array]) -> None:
        """`head` is the state of the teacher's output layer, if it has one."""
        self.student, self._decoder = student, build_head(student.task)
        self._decoder.PARAMETERS = ()
        if isinstance(student, PooledModel) and head:
            student.head.load_state_dict({name: values.copy() for name, values in head.items()})

    def initialise(self, sample: Batch, vocabulary: Vocabulary | None, seed: int) -> None:
        targets = self._decoder.predictions(sample.inputs[SOFT_TARGETS])
        if self.student.stats.task == "regression":
            memberships = self.student.task.memberships(targets)
        else:
            memberships = scipy.sparse.csr_array(np.where(targets < _LEAST_SHARE, 0, targets))
        start_features(self.student.encoder, sample, vocabulary, memberships, seed)

    def prepare(self, batch: Batch, seed: int | None) -> Batch:
        inputs = self.student.encoder.prepare(batch).inputs
        return batch.with_inputs(inputs | {SOFT_TARGETS: batch.inputs[SOFT_TARGETS]})

    def loss(self, batch: Any, context: StepContext) -> Tensor:
        total, weight = self._losses(batch, self.ops.noise(context.seed))
        return total / context.all_reduce_sum(weight).clamp(min=1e-9)

    def validation_sums(self, batch: Any) -> dict[str, Tensor]:
        return {"loss": torch.stack(self._losses(batch, None))}

    def validation_metrics(self, totals: dict[str, Tensor]) -> dict[str, float]:
        loss = float(totals["loss"][0] / totals["loss"][1].clamp(min=1e-9))
        return {"loss": loss, "score": -loss}

    def _losses(self, batch: Any, noise: Noise | None) -> tuple[Tensor, Tensor]:
        logits, weights = self.student.row_logits(batch, noise), batch.weights.clamp(min=1)
        targets = self._decoder.predictions(batch.inputs[SOFT_TARGETS])
        return weights @ self._decoder.losses(logits, targets), weights.sum()
