"""Each task's output layer and loss. Shapes: G groups, C classes or tags.

Outputs and predictions are on either back end. Losses and validation take only tensors, in which
a group that has no label still has some target.
"""

from abc import ABC, abstractmethod

import numpy as np

from scaleda.arrays.dense import Array
from scaleda.ops.base import Values
from scaleda.ops.module import Dense
from scaleda.tasks.base import Task
from scaleda.tasks.classes import Classes
from scaleda.tasks.numbers import Numbers
from scaleda.tasks.tags import Tags


class Head(Dense, ABC):
    """A task's output layer, which gives (G, C) logits or (G, 1) standardised numbers.

    Without a number of `inputs`, it is given logits already, and only adds its bias.
    """

    def __init__(self, inputs: int | None, outputs: int, noise: float | None) -> None:
        """`noise` is the spread of a label around its true value, if labels are numbers."""
        super().__init__(inputs, outputs)
        self._noise = noise

    def initialise(self, targets: Array) -> None:
        """Set the first weights from a sample of the targets."""

    def with_margin(self, outputs: Values, targets: Values, margin: float) -> Values:
        """The outputs, shifted so that the right answer must lead by `margin` for a low loss."""
        return outputs

    @abstractmethod
    def predictions(self, outputs: Values) -> Values:
        """(G, C) probabilities, or (G, 1) numbers, from the layer's outputs."""

    @abstractmethod
    def losses(self, outputs: Values, targets: Values) -> Values:
        """(G,) the negative log likelihood of each target, less any constant."""

    @abstractmethod
    def metric_terms(self, outputs: Values, targets: Values) -> dict[str, Values]:
        """(G,) what each group adds to each of the sums that the task's metric is made of."""

    def validation_sums(self, outputs: Values, targets: Values, known: Values) -> dict[str, Values]:
        """Those sums and their `count`, over the groups that are `known` to have a label."""
        terms = self.metric_terms(outputs, targets) | {"count": 1}
        return {name: (values * known).sum() for name, values in terms.items()}


class ClassHead(Head):
    """A softmax over the classes, trained by cross-entropy (equation 13 of the TAM paper)."""

    def predictions(self, outputs: Values) -> Values:
        return self.ops.softmax(outputs)

    def with_margin(self, outputs: Values, targets: Values, margin: float) -> Values:
        is_target = self.ops.arange(outputs.shape[1]) == targets[:, None]
        return outputs - margin * is_target

    def losses(self, outputs: Values, targets: Values) -> Values:
        """A teacher's targets are (G, C) probabilities."""
        targets = targets if targets.is_floating_point() else targets.clip(0)
        return self.ops.xp.nn.functional.cross_entropy(outputs, targets, reduction="none")

    def metric_terms(self, outputs: Values, targets: Values) -> dict[str, Values]:
        return {"right": outputs.argmax(1) == targets}


class TagHead(Head):
    """A sigmoid for each tag, trained by binary cross-entropy (equation 14 of the TAM paper)."""

    def initialise(self, targets: Array) -> None:
        """Start at the tags' rates. From one half, training would first only learn those."""
        rates = (targets.sum(0) + 1) / (len(targets) + 2)
        self.bias[:] = np.log(rates / (1 - rates))

    def predictions(self, outputs: Values) -> Values:
        return self.ops.sigmoid(outputs)

    def with_margin(self, outputs: Values, targets: Values, margin: float) -> Values:
        return outputs - margin * (targets - 0.5)

    def losses(self, outputs: Values, targets: Values) -> Values:
        loss = self.ops.xp.nn.functional.binary_cross_entropy_with_logits
        return loss(outputs, targets, reduction="none").sum(1)

    def metric_terms(self, outputs: Values, targets: Values) -> dict[str, Values]:
        answers = outputs > 0
        return {"both": (answers * targets).sum(1), "either": (answers + targets).sum(1)}


class NumberHead(Head):
    """Predicts the standardised number, with a Gaussian likelihood (TAM's equations 15 and 16)."""

    def __init__(self, inputs: int | None, outputs: int, noise: float | None) -> None:
        super().__init__(inputs, 1, noise)
        self.mean: Values = np.zeros(())
        self.spread: Values = np.ones(())

    def initialise(self, targets: Array) -> None:
        if len(targets):
            self.mean[...], self.spread[...] = np.mean(targets), np.std(targets) or 1

    def predictions(self, outputs: Values) -> Values:
        return self.mean + self.spread[None] * outputs  # with that axis, PyTorch too takes float64

    def losses(self, outputs: Values, targets: Values) -> Values:
        errors = (targets - self.predictions(outputs))[:, 0] / (self._noise or self.spread)
        return errors.float().square() / 2

    def metric_terms(self, outputs: Values, targets: Values) -> dict[str, Values]:
        y = (targets[:, 0] - self.mean) / self.spread
        return {"y": y, "squares": y**2, "error": (y - outputs[:, 0]) ** 2}


HEADS: dict[type[Task], type[Head]] = {Classes: ClassHead, Tags: TagHead, Numbers: NumberHead}


def build_head(task: Task, inputs: int | None = None, label_noise: float | None = None) -> Head:
    """A new output layer for a task, which reads vectors of `inputs` numbers or else logits."""
    return HEADS[type(task)](inputs, len(task.classes), label_noise)
