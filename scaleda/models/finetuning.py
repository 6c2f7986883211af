"""Training pretrained networks through the loss of the model that reads their vectors.

A network has no dropout and fixed batch statistics, so a row's gradient depends on neither its
batch nor its worker, and resuming is exact. Its token embeddings stay fixed: a step meets few of
them, but workers would exchange all.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from scaleda.batching.batch import Batch
from scaleda.encoders.pretrained.base import PretrainedNetwork
from scaleda.encoders.pretrained.embedder import Embedder
from scaleda.models.base import StepContext, TopicModel, Trainable
from scaleda.text.vocabulary import Vocabulary

_RATE, _SMALL = 1.2e-4, 12_000_000  # the learning rate up to so many weights; BERT gets 4.5e-5
_WARM_UP = 0.1  # of training; until the model on top has learned, its gradients are noise


class FineTuning(Trainable):
    """Embeds each batch's raw inputs with a gradient, and hands the vectors to a `model`."""

    def __init__(
        self, model: TopicModel, embedders: dict[str, Embedder], learning_rate: float | None
    ) -> None:
        self.model, self._learning_rate = model, learning_rate
        self.pretrained = {kind: embedder.load() for kind, embedder in embedders.items()}

    def initialise(self, sample: Batch, vocabulary: Vocabulary | None, seed: int) -> None:
        parts = (n.embed(sample.inputs[kind], "cpu") for kind, n in self.pretrained.items())
        vectors = np.hstack([sample.vectors, *parts])
        self.model.initialise(sample.with_inputs({"vector": vectors}), vocabulary, seed)

    def prepare(self, batch: Batch, seed: int | None) -> Batch:
        chunks = {kind: list(n.chunks(batch.inputs[kind])) for kind, n in self.pretrained.items()}
        return batch.with_inputs({"vector": batch.vectors, **chunks})

    def parameter_groups(self) -> list[dict[str, Any]]:
        return self.model.parameter_groups() + list(map(self._group, self.pretrained.values()))

    def loss(self, batch: Batch, context: StepContext) -> Tensor:
        return self.model.loss(self._embedded(batch), context)

    def validation_sums(self, batch: Batch) -> dict[str, Tensor]:
        return self.model.validation_sums(self._embedded(batch))

    def validation_metrics(self, totals: dict[str, Tensor]) -> dict[str, float]:
        return self.model.validation_metrics(totals)

    def _group(self, network: PretrainedNetwork) -> dict[str, Any]:
        weights = [p for p in network.parameters() if p.requires_grad]
        size = max(_SMALL, sum(p.numel() for p in weights))
        return {
            "params": weights,
            "lr": self._learning_rate or _RATE * (_SMALL / size) ** 0.5,
            "warm_up": _WARM_UP,
            "overlap": True,
        }

    def _embedded(self, batch: Batch) -> Batch:
        """The batch as the model, which reads only vectors, would have prepared it."""
        with self.ops.autocast():
            parts = [n(batch.inputs[kind], len(batch.keys)) for kind, n in self.pretrained.items()]
        return batch.with_inputs({"vector": torch.hstack([batch.inputs["vector"], *parts])})
