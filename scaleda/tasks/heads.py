"""Each task's output layer and loss. Shapes: G groups, C classes or tags."""

from abc import ABC, abstractmethod

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from scaleda.arrays.dense import Array
from scaleda.tasks.base import Task
from scaleda.tasks.classes import Classes
from scaleda.tasks.numbers import Numbers
from scaleda.tasks.tags import Tags


class Head(nn.Module, ABC):
    """The output layer of a task, with its loss and its validation metric.

    Without a number of `inputs`, it is given logits already, and only adds its bias.
    """

    def __init__(self, inputs: int | None, outputs: int, noise: float | None) -> None:
        """`noise` is the spread of a label around its true value, if labels are numbers."""
        super().__init__()
        self._noise = noise
        layer = nn.Linear(inputs, outputs) if inputs else None
        self.weight = layer.weight if layer else None
        self.bias = layer.bias if layer else nn.Parameter(torch.zeros(outputs))

    def forward(self, x: Tensor) -> Tensor:
        """(G, C) the logits, or (G, 1) the standardised numbers."""
        return (
            x + self.bias if self.weight is None else functional.linear(x, self.weight, self.bias)
        )

    def initialise(self, targets: Array) -> None:
        """Set the first weights from a sample of the targets."""

    def with_margin(self, outputs: Tensor, targets: Tensor, margin: float) -> Tensor:
        """The outputs, shifted so that the right answer must lead by `margin` for a low loss."""
        return outputs

    @abstractmethod
    def predictions(self, outputs: Tensor) -> Tensor:
        """(G, C) probabilities, or (G, 1) numbers, from the layer's outputs."""

    @abstractmethod
    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """(G,) the negative log likelihood of each target, less any constant."""

    @abstractmethod
    def validation_sums(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """The sums that `validation_score` needs, which add up across batches and workers."""

    @abstractmethod
    def validation_score(self, sums: Tensor) -> float:
        """The task's `METRIC`, which chooses the best epoch."""


class ClassHead(Head):
    """A softmax over the classes, trained by cross-entropy (equation 13 of the TAM paper)."""

    def predictions(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(1)

    def with_margin(self, outputs: Tensor, targets: Tensor, margin: float) -> Tensor:
        return outputs - torch.zeros_like(outputs).scatter_(1, targets[:, None], margin)

    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return functional.cross_entropy(outputs, targets, reduction="none")

    def validation_sums(self, outputs: Tensor, targets: Tensor) -> Tensor:
        is_right = outputs.argmax(1) == targets
        return torch.stack([is_right, torch.ones_like(is_right)]).sum(1)

    def validation_score(self, sums: Tensor) -> float:
        right, count = sums.tolist()
        return float(Classes.metric({"right": right, "count": count}))


class TagHead(Head):
    """A sigmoid for each tag, trained by binary cross-entropy (equation 14 of the TAM paper)."""

    def initialise(self, targets: Array) -> None:
        """Start at the tags' rates. From one half, training would first only learn those."""
        self.bias.copy_(torch.from_numpy((targets.sum(0) + 1) / (len(targets) + 2)).logit())

    def predictions(self, outputs: Tensor) -> Tensor:
        return outputs.sigmoid()

    def with_margin(self, outputs: Tensor, targets: Tensor, margin: float) -> Tensor:
        return outputs - margin * (targets - 0.5)

    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return functional.binary_cross_entropy_with_logits(outputs, targets, reduction="none").sum(
            1
        )

    def validation_sums(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return torch.stack([((outputs > 0) * targets).sum(), (outputs > 0).sum() + targets.sum()])

    def validation_score(self, sums: Tensor) -> float:
        both, either = sums.tolist()
        return float(Tags.metric({"both": both, "either": either}))


class NumberHead(Head):
    """Predicts the standardised number, with a Gaussian likelihood (TAM's equations 15 and 16)."""

    mean: Tensor
    spread: Tensor

    def __init__(self, inputs: int | None, outputs: int, noise: float | None) -> None:
        super().__init__(inputs, 1, noise)
        self.register_buffer("mean", torch.zeros((), dtype=torch.float64))
        self.register_buffer("spread", torch.ones((), dtype=torch.float64))

    def initialise(self, targets: Array) -> None:
        if len(targets):
            self.mean.fill_(float(np.mean(targets)))
            self.spread.fill_(float(np.std(targets)) or 1)

    def predictions(self, outputs: Tensor) -> Tensor:
        return self.mean + self.spread * outputs.double()

    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        errors = (targets - self.predictions(outputs))[:, 0] / (self._noise or self.spread)
        return errors.float().square() / 2

    def validation_sums(self, outputs: Tensor, targets: Tensor) -> Tensor:
        y = (targets - self.mean) / self.spread
        return torch.cat([torch.ones_like(y), y, y.square(), (y - outputs).square()], 1).sum(0)

    def validation_score(self, sums: Tensor) -> float:
        names = "count", "y", "squares", "error"
        return float(Numbers.metric(dict(zip(names, sums.tolist(), strict=True))))


HEADS: dict[type[Task], type[Head]] = {Classes: ClassHead, Tags: TagHead, Numbers: NumberHead}


def build_head(task: Task, inputs: int | None = None, label_noise: float | None = None) -> Head:
    """A new output layer for a task, which reads vectors of `inputs` numbers or else logits."""
    return HEADS[type(task)](inputs, len(task.classes), label_noise)
