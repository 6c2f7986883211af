"""Starting from an earlier model, whose words, labels and topics may differ."""

from dataclasses import dataclass, replace

import numpy as np

from scaleda.arrays.bags import BagsOfWords
from scaleda.arrays.dense import UNKNOWN, Array
from scaleda.arrays.ragged import Ragged
from scaleda.batching.batch import Batch
from scaleda.dataset.splits import Split
from scaleda.models.base import IdMaps, TopicModel
from scaleda.models.scorer import Scorer


@dataclass(frozen=True)
class WarmStart:
    """The earlier model that a training starts from, and how its ids map to the new ones."""

    parent: Scorer
    network: TopicModel  # whose weights may be inherited
    maps: IdMaps
    trained_on: Split
    keeps_weights: bool  # not if the discovered topics were edited, or their number changes
    kept: tuple[int, ...] = ()  # the topics that must stay, by their new number
    added: tuple[Array, Array] | None = (
        None  # weights (V, S) and biases that find the last S topics
    )

    def add_parent_topics(self, sample: Batch) -> Batch:
        """The sample with the topic that the earlier model gives each row, by its new number."""
        ids = self.maps.words[sample.words.values]
        words = Ragged(sample.words.offsets, ids).filter(ids != UNKNOWN)
        texts = {"words": words, "terms": words} if len(words) else {}  # words are terms too
        known = replace(sample, inputs=sample.inputs | texts)
        kept = np.flatnonzero(self.maps.topics != UNKNOWN)
        if not len(kept):
            return sample
        has_items, guesses = not self.parent.stats.words_are_items, []
        for piece in known.pieces(len(self.parent.topics)):
            inference = self.parent.infer(piece, has_items)
            probabilities = inference.shares if inference.items is None else inference.items
            guesses.append(kept[probabilities[:, self.maps.topics[kept]].argmax(1)])
        topics = np.concatenate(guesses)
        if self.added:
            (weights, biases), bags = self.added, BagsOfWords.of(sample.words)
            logits = (
                bags.matrix(np.ones(len(bags.ids), np.float32), len(weights)) @ weights + biases
            )
            topics = np.where(
                logits.max(1) > 0, len(self.maps.topics) - len(biases) + logits.argmax(1), topics
            )
        return replace(sample, parent_topics=topics, kept_topics=self.kept)
