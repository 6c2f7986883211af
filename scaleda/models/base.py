"""All that the trainer knows of a model. Shapes: G groups, N rows, K topics."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from scaleda.arrays.dense import Array
from scaleda.batching.batch import Batch
from scaleda.dataset.stats import DatasetStats, TaskName
from scaleda.models.scorer import Scorer
from scaleda.ops.base import Ops
from scaleda.ops.module import Dense, Module
from scaleda.ops.torch.tensors import TorchOps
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


class Trainable(Module, ABC):
    """What the training loop needs. It is written as if for one device, and takes empty batches."""

    ops: TorchOps  # once it is initialised
    PREPARES_ROWS: bool = False  # `prepare` only changes `inputs`, whatever the step

    @property
    def inner(self) -> "TopicModel":
        """The model that is trained: this one, or the one that this wraps."""
        return next(each for each in self.modules() if isinstance(each, TopicModel))

    @abstractmethod
    def initialise(self, sample: Batch, vocabulary: Vocabulary | None, seed: int) -> None:
        """Set the first weights, which are still NumPy's, from a sample of the training groups."""

    @abstractmethod
    def prepare(self, batch: Batch, seed: int | None) -> Any:
        """The arrays that the step with this `seed` needs or, with none, that validation does.

        This is all of a step that runs on the host, and on a GPU it runs a step ahead.
        """

    def parameter_groups(self) -> list[dict[str, Any]]:
        """The trainable parameters, as for `torch.optim`.

        A group may set its own `lr`, a share of training in which that rises (`warm_up`), and
        `overlap`, to exchange its gradients during the backward pass.
        """
        return [{"params": [p for p in self.parameters() if p.requires_grad]}]

    @abstractmethod
    def loss(self, batch: Any, context: StepContext) -> Tensor:
        """This worker's part of a prepared batch's loss: sums over the counts of all workers."""

    @abstractmethod
    def validation_sums(self, batch: Any) -> dict[str, Tensor]:
        """Sums over a prepared batch of validation groups, which add up across batches."""

    @abstractmethod
    def validation_metrics(self, totals: dict[str, Tensor]) -> dict[str, float]:
        """Metrics from the total of `validation_sums`. The best epoch has the highest `score`."""


class TopicModel(Scorer, Trainable):
    """The interface of a model that can be trained, saved and used to score rows."""

    @abstractmethod
    def inherit(self, old: Self, maps: IdMaps) -> None:
        """Take over the weights of an earlier model, as far as they still mean the same."""


def _one_candidate(stats: DatasetStats, given: dict[str, Any]) -> list[dict[str, Any]]:
    return [{}]


def _always(settings: Any, stats: DatasetStats) -> bool:
    return True


@dataclass(frozen=True, kw_only=True)
class ModelSpec:
    """What the training recipe knows of one of `MODELS`, before any is built."""

    Settings: type[Record]
    build: Callable[[Any, DatasetStats], TopicModel]
    defaults: Callable[[DatasetStats, Any], dict[str, Any]]
    """Model, training and vocabulary settings that suit the data and the settings that were asked.

    Data or settings that do not fit the model are refused here. The extra key `least_steps`
    overrides how many steps small data must make, by more epochs. `least_batch_items` is a
    floor under the `batch_items` that the data's size gives. If the user's steps are n times
    as large, the default learning rates rise by n to the power of `rate_exponent`.
    """
    candidates: Callable[[DatasetStats, dict[str, Any]], list[dict[str, Any]]] = _one_candidate
    """The settings for tuning to compare, the likeliest first. `defaults` gives the rest."""
    uses_unlabelled: Callable[[Any, DatasetStats], bool] = _always
    tasks: tuple[TaskName, ...]  # that it can learn; none if it reads no labels
    labels_are_topics: bool = False  # so that items may have labels too
    asks_about_labels: bool = False  # such as 1 to 5, instead of taking them as classes
    reads_other_columns: bool = False  # those of --feature, --weight and --parent

    def create(self, settings: Any, stats: DatasetStats, seed: int) -> TopicModel:
        """A new model whose random weights depend on the `seed` alone."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            model = self.build(settings, stats)
            for layer in model.modules():
                if isinstance(layer, Dense) and layer.weight is not None:
                    drawn = nn.Linear(*layer.weight.shape[::-1]).parameters()
                    layer.weight, layer.bias = (each.detach().numpy() for each in drawn)
        return model


def log_prior(stats: DatasetStats, width: int) -> Array:
    """(width,) what training adds to the logits, so that all classes count as equally common.

    This is logit adjustment (Menon and others, 2021). Scoring leaves it out.
    """
    prior = np.zeros(width, np.float32)
    if stats.task == "multiclass" and stats.class_counts:
        logs = np.log(np.maximum(stats.class_counts, 1))
        prior[: len(logs)] = logs - logs.mean()
    return prior


def group_importance(ops: Ops, batch: Any) -> Tensor:
    """(G,) the mean of the weights that the user gave to each group's rows."""
    owners, sizes = ops.owners(batch.offsets, len(batch.importance)), batch.offsets.diff()
    means: Tensor = ops.bincount(owners, batch.importance, len(sizes)) / sizes.clamp(min=1)
    return means


def weighted_mean(losses: Tensor, weights: Tensor, context: StepContext) -> Tensor:
    """This worker's part of the weighted mean over all workers' rows."""
    return (weights * losses).sum() / context.all_reduce_sum(weights.sum()).clamp(min=1e-9)


def parent_losses(logits: Tensor, above: Tensor, parents: Tensor, margin: float = 0.0) -> Tensor:
    """Minus the log probability of any class under each row's parent; 0 where it has none.

    `above` (K,) is the parent of each topic. Those classes are to lead by the `margin`.
    """
    is_under = (above == parents[:, None]) | (parents < 0)[:, None]
    logits = logits - margin * is_under
    return logits.logsumexp(1) - logits.masked_fill(~is_under, -torch.inf).logsumexp(1)
