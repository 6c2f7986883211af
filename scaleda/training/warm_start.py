"""Starting from an earlier model, whose words, labels and topics may differ."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from scaleda.arrays.dense import UNKNOWN
from scaleda.arrays.ragged import Ragged
from scaleda.batching.batch import Batch
from scaleda.dataset.splits import Split
from scaleda.models.base import IdMaps, ScoringModel, TopicModel


@dataclass(frozen=True)
class WarmStart:
    """The earlier model that a training starts from, and how its ids map to the new ones."""

    parent: ScoringModel
    maps: IdMaps
    trained_on: Split
    keeps_weights: bool  # not if the discovered topics were edited, or their number changes

    @property
    def network(self) -> TopicModel:
        """The network whose weights may be inherited."""
        return self.parent.trained

    @torch.no_grad()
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
            guesses.append(kept[probabilities.numpy()[:, self.maps.topics[kept]].argmax(1)])
        return replace(sample, parent_topics=np.concatenate(guesses))
