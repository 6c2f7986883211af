"""Teaching a model the answers that another one gave to each row."""

from typing import Any

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from scaleda.batching.batch import Batch
from scaleda.dataset.validation import TEACHER
from scaleda.models.base import StepContext, Trainable
from scaleda.models.logistic_lda.model import LogisticLDA
from scaleda.models.logistic_lda.pooled import PooledModel
from scaleda.ops.tensors import to_tensor
from scaleda.tasks.heads import build_head
from scaleda.text.vocabulary import Vocabulary

_LEAST_SHARE = 0.02  # of a row, for a topic to count in the weights of its terms


class Distillation(Trainable):
    """Trains a `student` on the teacher's `row_outputs` (Hinton and others, 2015).

    Those come before the group updates. The student keeps the teacher's updates, so that it
    imitates the teacher in groups of any size.
    """

    def __init__(self, student: LogisticLDA | PooledModel, head: dict[str, Tensor]) -> None:
        """`head` is the state of the teacher's output layer, if it has one."""
        super().__init__()
        self.student, self._decoder = student, build_head(student.task).requires_grad_(False)
        if isinstance(student, PooledModel) and head:
            student.head.load_state_dict(head)

    def initialise(self, sample: Batch, vocabulary: Vocabulary | None, seed: int) -> None:
        targets = self._decoder.predictions(torch.from_numpy(sample.inputs[TEACHER])).numpy()
        if self.student.stats.task == "regression":
            memberships = self.student.task.memberships(targets)
        else:
            memberships = scipy.sparse.csr_array(np.where(targets < _LEAST_SHARE, 0, targets))
        for encoder in self.student.encoder.inputs.encoders:
            encoder.initialise(sample, vocabulary, seed)
            encoder.weigh_features(sample, memberships)

    def loss(self, batch: Batch, context: StepContext) -> Tensor:
        total, weight = self._losses(batch, context.seed)
        return total / context.all_reduce_sum(weight).clamp(min=1e-9)

    def validation_sums(self, batch: Batch) -> dict[str, Tensor]:
        return {"loss": torch.stack(self._losses(batch, None))}

    def validation_metrics(self, totals: dict[str, Tensor]) -> dict[str, float]:
        loss = float(totals["loss"][0] / totals["loss"][1].clamp(min=1e-9))
        return {"loss": loss, "score": -loss}

    def _losses(self, batch: Batch, seed: int | None) -> tuple[Tensor, Tensor]:
        logits = self.student.row_logits(batch, seed)
        taught: Any = batch.inputs[TEACHER]
        targets = self._decoder.predictions(to_tensor(taught, logits.device))
        weights = to_tensor(np.maximum(batch.weights, 1), logits.device)
        return weights @ self._decoder.losses(logits, targets), weights.sum()
