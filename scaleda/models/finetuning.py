"""Training pretrained networks through the loss of the model that reads their vectors."""

from dataclasses import replace
from typing import Any, cast

import torch
from torch import Tensor, nn

from scaleda.batching.batch import Batch
from scaleda.encoders.pretrained.base import PretrainedNetwork
from scaleda.encoders.pretrained.embedder import Embedder
from scaleda.models.base import StepContext, TopicModel, Trainable
from scaleda.ops.tensors import to_tensor
from scaleda.text.vocabulary import Vocabulary

_RATE, _SMALL = 1.2e-4, 12_000_000  # the learning rate up to so many weights; BERT gets 4.5e-5
_WARM_UP = 0.1  # of training; until the model on top has learned, its gradients are noise


class FineTuning(Trainable):
    """Embeds each batch's raw inputs with a gradient, and hands the vectors to a `model`."""

    def __init__(
        self, model: TopicModel, embedders: dict[str, Embedder], learning_rate: float | None
    ) -> None:
        super().__init__()
        self.model, self._learning_rate = model, learning_rate
        self.networks = {kind: embedder.load() for kind, embedder in embedders.items()}
        self.pretrained = nn.ModuleDict(self.networks)

    def initialise(self, sample: Batch, vocabulary: Vocabulary | None, seed: int) -> None:
        self.model.initialise(self._embedded(sample), vocabulary, seed)

    def parameter_groups(self) -> list[dict[str, Any]]:
        return self.model.parameter_groups() + list(map(self._group, self.networks.values()))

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
        parts = [network(batch.inputs[kind]) for kind, network in self.networks.items()]
        vectors = torch.cat([to_tensor(batch.vectors, parts[0].device), *parts], 1)
        return replace(batch, inputs={"vector": cast(Any, vectors)})
