"""All that the trainer and the scorer know of a model. Shapes: G groups, N rows, K topics."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from torch import Tensor, nn
from torch.nn import functional

from scaleda.arrays.dense import Array
from scaleda.arrays.ragged import Ragged
from scaleda.batching.batch import Batch
from scaleda.dataset.stats import DatasetStats, TaskName
from scaleda.errors import ScaledaError
from scaleda.ops.bags import BagsOfWords
from scaleda.records import Record
from scaleda.tasks import build_task
from scaleda.text.vocabulary import Vocabulary


@dataclass(frozen=True)
class StepContext:
    """The seed, the progress and the workers of the training step that a loss is computed in."""

    seed: int  # keyed by the run's seed and the step, and the same on every worker
    progress: float  # the share of the planned training that came before
    all_reduce_sum: Callable[[Tensor], Tensor]  # over all workers, each of which must call it


@dataclass(frozen=True)
class Inference:
    """A model's raw output for one batch."""

    shares: Tensor  # (G, K) each group's mix of topics
    labels: Tensor | None  # (G, C) the probability of each class or tag, or (G, 1) the number
    items: Tensor | None  # (N, K); for documents, one row for each entry of `words`
    words: BagsOfWords | None = None
    counts: Tensor | None = None  # (G, K) of the batch's own items, as if there were no memory

    @property
    def of_rows(self) -> Tensor:
        """(N, K) the probabilities of each row: those of its item, or a document's shares."""
        return self.shares if self.words or self.items is None else self.items


@dataclass(frozen=True)
class AttentionWeights:
    """The attention over the M words that a model read of a batch, on the CPU."""

    words: Ragged  # (G,) their ids
    by_topic: Tensor  # (M, K) sums to 1 over each group's words
    weights: Tensor  # (M,) of each word in the prediction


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


class ScoringModel(nn.Module, ABC):
    """What scoring needs: a trained model, or one whose topics were edited afterwards."""

    LABELS_ARE_TOPICS: bool = False  # so that items may have labels too
    USES_GROUP_MEMORY: bool = False  # takes `Batch.memory`, and gives `Inference.counts`

    topics: tuple[str, ...]  # the label of a labelled topic, else an id such as t17
    named: int = 0  # so many of the first topics are labels, or were named by the user
    items_are_answers: bool = False  # each group is one item, with that item's probabilities

    def __init__(self, settings: Any, stats: DatasetStats) -> None:
        super().__init__()
        self.settings, self.stats, self.task = settings, stats, build_task(stats)

    @property
    @abstractmethod
    def trained(self) -> "TopicModel":
        """The model that training gave, before any edits."""

    @abstractmethod
    def infer(self, batch: Batch, items: bool) -> Inference:
        """The topics of the groups and, if asked, of their items. Never reads a label."""

    @abstractmethod
    def infer_streaming(
        self, pieces: Callable[[], Iterable[Batch]]
    ) -> Callable[[Batch], Inference]:
        """Infer one group that is too large to hold, going over its pieces as often as it takes.

        The result gives, for any piece, the answers of the whole group and of that piece's items.
        """

    def attend(self, batch: Batch) -> AttentionWeights:
        """The attention over a batch's words. A model that has none refuses."""
        raise ScaledaError(
            "This model cannot explain its answers. For each word's topic, use --words."
        )

    def row_logits(self, batch: Batch, seed: int | None) -> Tensor:
        """(N, outputs) what each row says before its group is heard. Distilling needs this."""
        raise NotImplementedError

    def word_likelihoods(self, batch: Batch) -> dict[str, Tensor]:
        """The sum of log p(word) and its divisor, for each perplexity that the model has."""
        return {}


class TopicModel(ScoringModel, Trainable):
    """The interface of a model that can be trained, saved and used to score rows."""

    Settings: ClassVar[type[Record]]
    TASKS: ClassVar[tuple[TaskName, ...]]  # that it can learn; none if it reads no labels
    ASKS_ABOUT_LABELS: ClassVar[bool] = False  # such as 1 to 5, instead of taking them as classes

    @property
    def trained(self) -> "TopicModel":
        return self

    @classmethod
    @abstractmethod
    def defaults(cls, stats: DatasetStats, asked: Any) -> dict[str, Any]:
        """Model, training and vocabulary settings that suit the data and the `asked` ones.

        Data or settings that do not fit the model are refused here. The extra key `least_steps`
        overrides how many steps small data must make, by more epochs. `least_batch_items` is a
        floor under the `batch_items` that the data's size gives.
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

    @classmethod
    def max_words(cls, settings: Any) -> int:
        """How much of a group it reads as a sequence; 0 if the order of words is nothing to it."""
        return 0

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
