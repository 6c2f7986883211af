"""All that the trainer and the scorer know of a model. Shapes: G groups, N rows, K topics."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

from torch import Tensor, nn

from scaleda.data.batch import Batch
from scaleda.data.survey import Shape
from scaleda.data.vocabulary import Vocabulary
from scaleda.models.bags import Bags
from scaleda.records import Record


@dataclass(frozen=True)
class Context:
    """What a loss may know of the step that it is computed in."""

    seed: int  # keyed by the run's seed and the step, and the same on every worker
    progress: float  # the share of the planned training that came before
    total: Callable[[Tensor], Tensor]  # sums over all workers, every one of which must call it


@dataclass(frozen=True)
class Inference:
    shares: Tensor  # (G, K) each group's mix of topics
    labels: Tensor | None  # (G, C) the probability of each class, if the model has classes
    items: Tensor | None  # (N, K); for documents, one row for each entry of `words`
    words: Bags | None = None


class TopicModel(nn.Module, ABC):
    """A model is written as if for one device, and must accept an empty batch."""

    Settings: ClassVar[type[Record]]
    topics: tuple[str, ...]  # the label of a labelled topic, else an id such as t17

    def __init__(self, settings: Any, shape: Shape) -> None:
        super().__init__()
        self.settings, self.shape = settings, shape

    @classmethod
    @abstractmethod
    def defaults(cls, shape: Shape, asked: Any) -> dict[str, Any]:
        """Model, training and vocabulary settings that suit the data and the `asked` ones.

        Data or settings that do not fit the model are refused here.
        """

    @abstractmethod
    def initialise(self, sample: Batch, vocabulary: Vocabulary | None, seed: int) -> None:
        """Set the first weights, on the CPU, from a sample of the training groups."""

    @abstractmethod
    def loss(self, batch: Batch, context: Context) -> Tensor:
        """This worker's part of the loss: sums divided by counts over all workers."""

    @abstractmethod
    def tally(self, batch: Batch) -> dict[str, Tensor]:
        """Sums over validation groups, which add up across batches and workers."""

    @abstractmethod
    def judge(self, totals: dict[str, Tensor]) -> dict[str, float]:
        """Validation metrics from the tallies. Training stops where `score` is highest."""

    @abstractmethod
    def infer(self, batch: Batch, items: bool) -> Inference:
        """The topics of the groups and, if asked, of their items. Never reads a label."""
