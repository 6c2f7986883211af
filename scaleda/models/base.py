"""All that the trainer knows of a model. Shapes: G groups, N rows, K topics."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from torch import Tensor, nn
from torch.nn import functional

from scaleda.arrays.dense import Array
from scaleda.batching.batch import Batch
from scaleda.dataset.stats import DatasetStats, TaskName
from scaleda.models.scorer import Scorer
from scaleda.records import Record
from scaleda.text.vocabulary import Vocabulary


@dataclass(frozen=True)
class StepContext:
    """The seed, the progress and the workers of the training step that a loss is computed in."""

    seed: int  # keyed by the run's seed and the step, and the same on every worker
    progress: float  # the share of the planned training that came before
    all_reduce_sum: Callable[[Tensor], Tensor]  # over all workers, each of which must call it


@dataclass(frozen=True)
class IdMaps:
    """The position of each word, topic and class in an earlier model, or `UNKNOWN` if it is new."""

    words: Array
    topics: Array
    classes: Array


class Trainable(nn.Module, ABC):
    """What the training loop needs. It is written as if for one device, and takes empty batches."""

    MIXED_PRECISION: ClassVar[bool] = True  # on a GPU

    @abstractmethod
    def initialise(self, sample: Batch, vocabulary: Vocabulary | None, seed: int) -> None:
        """Set the first weights, on the CPU, from a sample of the training groups."""

    def parameter_groups(self) -> list[dict[str, Any]]:
        """The trainable parameters, as for `torch.optim`.

        A group may set its own `lr`, a share of training in which that rises (`warm_up`), and
        `overlap`, to exchange its gradients during the backward pass.
        """
        return [{"params": [p for p in self.parameters() if p.requires_grad]}]

    @abstractmethod
    def loss(self, batch: Batch, context: StepContext) -> Tensor:
        """This worker's part of the loss: sums divided by counts over all workers."""

    @abstractmethod
    def validation_sums(self, batch: Batch) -> dict[str, Tensor]:
        """Sums over validation groups, which add up across batches and workers."""

    @abstractmethod
    def validation_metrics(self, totals: dict[str, Tensor]) -> dict[str, float]:
        """Metrics from the total of `validation_sums`. The best epoch has the highest `score`."""


class TopicModel(Scorer, Trainable):
    """The interface of a model that can be trained, saved and used to score rows."""

    Settings: ClassVar[type[Record]]
    TASKS: ClassVar[tuple[TaskName, ...]]  # that it can learn; none if it reads no labels
    ASKS_ABOUT_LABELS: ClassVar[bool] = False  # such as 1 to 5, instead of taking them as classes

    def move_to(self, device: str) -> None:
        self.to(device)

    @classmethod
    @abstractmethod
    def defaults(cls, stats: DatasetStats, asked: Any) -> dict[str, Any]:
        """Model, training and vocabulary settings that suit the data and the `asked` ones.

        Data or settings that do not fit the model are refused here. The extra key `least_steps`
        overrides how many steps small data must make, by more epochs. `least_batch_items` is a
        floor under the `batch_items` that the data's size gives. If the user's steps are n times
        as large, the default learning rates rise by n to the power of `rate_exponent`.
        """

    @classmethod
    def candidates(cls, stats: DatasetStats, given: dict[str, Any]) -> list[dict[str, Any]]:
        """The settings for tuning to compare, the likeliest to win first.

        Each holds only what sets it apart, since `defaults` gives the rest.
        """
        return [{}]

    @classmethod
    def build(cls, settings: Any, stats: DatasetStats) -> "TopicModel":
        """A new model, of the class that suits these settings."""
        return cls(settings, stats)

    @classmethod
    def uses_unlabelled(cls, settings: Any, stats: DatasetStats) -> bool:
        """Whether it learns from groups that have no label. If not, training skips them."""
        return True

    @abstractmethod
    def inherit(self, old: Self, maps: IdMaps) -> None:
        """Take over the weights of an earlier model, as far as they still mean the same."""


def log_prior(stats: DatasetStats, like: Tensor) -> Tensor | float:
    """What training adds to the logits `like`, so that all classes count as equally common.

    This is logit adjustment (Menon and others, 2021). Scoring leaves it out.
    """
    if stats.task != "multiclass":
        return 0.0
    logs = like.new_tensor(stats.class_counts).clamp(min=1).log()
    return functional.pad(logs - logs.mean(), (0, like.shape[1] - len(logs)))
