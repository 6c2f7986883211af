"""All that scoring knows of a model. It needs no PyTorch. Shapes: G groups, N rows, K topics."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from scaleda.arrays.bags import BagsOfWords
from scaleda.arrays.dense import Array
from scaleda.arrays.ragged import Ragged
from scaleda.batching.batch import Batch
from scaleda.dataset.stats import DatasetStats
from scaleda.errors import ScaledaError
from scaleda.models.novelty import Novelty
from scaleda.ops import backend
from scaleda.ops.module import Module
from scaleda.tasks import build_task

Pieces = Callable[[], Iterable[Batch]]  # gives the pieces of one large group anew at each call
_MOVING = threading.Lock()


@dataclass(frozen=True)
class Inference:
    """A model's raw output for one batch. Outside a model, its arrays are NumPy's."""

    shares: Array  # (G, K) each group's mix of topics
    labels: Array | None  # (G, C) the probability of each class or tag, or (G, 1) the number
    items: Array | None  # (N, K); for documents, one row for each entry of `words`
    words: BagsOfWords | None = None
    counts: Array | None = None  # (G, K) of the batch's own items, as if there were no memory
    item_tags: Array | None = None  # (N, C) the probability of each tag, for the rows of groups

    @property
    def of_rows(self) -> Array:
        """(N, K) the probabilities of each row: those of its item, or a document's shares."""
        return self.shares if self.words or self.items is None else self.items


@dataclass(frozen=True)
class AttentionWeights:
    """The attention over the M words that a model read of a batch."""

    words: Ragged  # (G,) their ids
    by_topic: Array  # (M, K) sums to 1 over each group's words
    weights: Array  # (M,) of each word in the prediction


class Scorer(Module, ABC):
    """A model that answers. It takes batches on the host, and gives its answers there."""

    LABELS_ARE_TOPICS: bool = False  # so that items may have labels too
    USES_GROUP_MEMORY: bool = False  # takes `Batch.memory`, and gives `Inference.counts`

    topics: tuple[str, ...]  # the label of a labelled topic, else an id such as t17
    named: int = 0  # so many of the first topics are labels, or were named by the user

    def __init__(self, settings: Any, stats: DatasetStats) -> None:
        self.settings, self.stats, self.task = settings, stats, build_task(stats)

    @property
    def max_words(self) -> int:
        """How much of a group it reads as a sequence; 0 if the order of words is nothing to it."""
        return getattr(self.settings, "max_words", 0)

    def move_to(self, device: str) -> None:
        """Score on this device from now on, such as "cpu" or "cuda"."""
        with _MOVING:
            ops, parts = backend(device, self.needs_torch), [self, *vars(self).values()]
            if any(each.ops is not ops for each in parts if isinstance(each, Scorer)):  # if shared
                self.to(ops)

    def compute(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call a function on the back end, with one upload before it and one download after."""
        with self.ops.no_grad():
            return self.ops.download(function(*self.ops.upload(arguments)))

    def own_novelty(self) -> Novelty | None:
        """The novelty by which it sends rows to the topic `other`, if it does that."""
        return None

    def shrink(self) -> None:
        """Trade the weights for smaller ones with the same answers, which cannot be trained."""

    @abstractmethod
    def infer(self, batch: Batch, items: bool) -> Inference:
        """The topics of the groups and, if asked, of their items. Never reads a label."""

    @abstractmethod
    def infer_streaming(self, pieces: Pieces) -> Callable[[Batch], Inference]:
        """Infer one group that is too large to hold, going over its pieces as often as it takes.

        The result gives, for any piece, the answers of the whole group and of that piece's items.
        """

    def attend(self, batch: Batch) -> AttentionWeights:
        """The attention over a batch's words. A model that has none refuses."""
        raise ScaledaError("This model has no attention, so it cannot explain a group by words.")

    def attend_rows(self, batch: Batch, shares: Array) -> AttentionWeights | None:
        """The weight of each row's words for its `shares` (N, K); None if it cannot tell those."""
        return None

    def row_outputs(self, batch: Batch) -> Array:
        """(N, outputs) the logits of each row before its group is heard, which a student learns."""
        raise NotImplementedError

    def word_likelihoods(self, batch: Batch) -> dict[str, Array]:
        """The sum of log p(word) and its divisor, for each perplexity that the model has."""
        return {}
