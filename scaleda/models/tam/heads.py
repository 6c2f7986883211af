"""From an encoded document to its label: equations 13 to 16."""

from abc import ABC, abstractmethod

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from scaleda.arrays.dense import Array
from scaleda.dataset.stats import DatasetStats
from scaleda.models.tam.settings import Settings


def build_head(settings: Settings, stats: DatasetStats) -> "Head":
    inputs = 2 * settings.gru_size
    if stats.task == "regression":
        return NumberHead(inputs, settings.label_noise)
    return (TagHead if stats.task == "multilabel" else ClassHead)(inputs, len(stats.classes))


class Head(nn.Linear, ABC):
    """`truths` are (G,) classes, (G, C) ones for tags, or (G, 1) numbers."""

    def start(self, truths: Array) -> None:
        """Set the first weights from a sample of the labels."""

    @abstractmethod
    def answer(self, outputs: Tensor) -> Tensor:
        """o: probabilities, or the number."""

    @abstractmethod
    def losses(self, outputs: Tensor, truths: Tensor) -> Tensor:
        """(G,) -log p(l | t), less any constant."""

    @abstractmethod
    def validation_sums(self, outputs: Tensor, truths: Tensor) -> Tensor: ...

    @abstractmethod
    def validation_metrics(self, totals: Tensor) -> tuple[str, float]:
        """The name and the value of the figure that chooses the stopping point."""


class ClassHead(Head):
    def answer(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(1)

    def losses(self, outputs: Tensor, truths: Tensor) -> Tensor:
        return functional.cross_entropy(outputs, truths, reduction="none")

    def validation_sums(self, outputs: Tensor, truths: Tensor) -> Tensor:
        is_right = outputs.argmax(1) == truths
        return torch.stack([is_right, torch.ones_like(is_right)]).sum(1)

    def validation_metrics(self, totals: Tensor) -> tuple[str, float]:
        right, count = totals.tolist()
        return "accuracy", right / max(1, count)


class TagHead(Head):
    def start(self, truths: Array) -> None:
        """At the tags' rates: from one half, the first steps only learn that most are absent."""
        self.bias.copy_(torch.from_numpy((truths.sum(0) + 1) / (len(truths) + 2)).logit())

    def answer(self, outputs: Tensor) -> Tensor:
        return outputs.sigmoid()

    def losses(self, outputs: Tensor, truths: Tensor) -> Tensor:
        return functional.binary_cross_entropy_with_logits(outputs, truths, reduction="none").sum(1)

    def validation_sums(self, outputs: Tensor, truths: Tensor) -> Tensor:
        return torch.stack([((outputs > 0) * truths).sum(), (outputs > 0).sum() + truths.sum()])

    def validation_metrics(self, totals: Tensor) -> tuple[str, float]:
        both, either = totals.tolist()
        return "micro_f1", 2 * both / max(1, either)


class NumberHead(Head):
    """The network predicts the standardised number."""

    mean: Tensor
    spread: Tensor

    def __init__(self, inputs: int, noise: float | None) -> None:
        super().__init__(inputs, 1)
        self._noise = noise
        self.register_buffer("mean", torch.zeros((), dtype=torch.float64))
        self.register_buffer("spread", torch.ones((), dtype=torch.float64))

    def start(self, truths: Array) -> None:
        if len(truths):
            self.mean.fill_(float(np.mean(truths)))
            self.spread.fill_(float(np.std(truths)) or 1)

    def answer(self, outputs: Tensor) -> Tensor:
        return self.mean + self.spread * outputs.double()

    def losses(self, outputs: Tensor, truths: Tensor) -> Tensor:
        errors = (truths - self.answer(outputs))[:, 0] / (self._noise or self.spread)
        return errors.float().square() / 2

    def validation_sums(self, outputs: Tensor, truths: Tensor) -> Tensor:
        y = (truths - self.mean) / self.spread
        return torch.cat([torch.ones_like(y), y, y.square(), (y - outputs).square()], 1).sum(0)

    def validation_metrics(self, totals: Tensor) -> tuple[str, float]:
        count, total, squares, error = totals.tolist()
        return "r2", 1 - error / max(squares - total**2 / max(1, count), 1e-9)
