"""Starting from an earlier model, whose words, labels and topics may differ."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from scaleda.arrays.dense import UNKNOWN, Array
from scaleda.arrays.ragged import Ragged
from scaleda.batching.batch import Batch
from scaleda.dataset.splits import Split
from scaleda.models.base import IdMaps, TopicModel

_GROUPS_AT_ONCE = 2048


@dataclass(frozen=True)
class WarmStart:
    network: TopicModel
    maps: IdMaps
    trained_on: Split
    keeps_weights: bool  # not if the number of discovered topics changes, for those are rivals

    @torch.no_grad()
    def advise(self, sample: Batch) -> Batch:
        """The sample with the topic that the earlier model gives each row, by its new number."""
        ids = self.maps.words[sample.words.values]
        known = replace(sample, words=Ragged(sample.words.offsets, ids).filter(ids != UNKNOWN))
        kept = np.flatnonzero(self.maps.topics != UNKNOWN)
        if not len(kept):
            return sample
        has_items, guesses = self.network.stats.kind != "document", []
        for start in range(0, len(sample), _GROUPS_AT_ONCE):
            inference = self.network.infer(known.piece(start, start + _GROUPS_AT_ONCE), has_items)
            probabilities = inference.shares if inference.items is None else inference.items
            guesses.append(kept[probabilities.numpy()[:, self.maps.topics[kept]].argmax(1)])
        return replace(sample, earlier=np.concatenate(guesses))

    @torch.no_grad()
    def transplant(self, model: TopicModel) -> None:
        """Copy every weight that has a counterpart. The others keep their first values."""
        old, axes = self.network.state_dict(), model.axes(self.network, self.maps)
        for name, weight in [*model.named_parameters(), *model.named_buffers()]:
            if name in old and (maps := axes.get(name, ())) is not None:
                _copy(weight, old[name], maps, is_vectors=name.endswith("vectors.weight"))


def _copy(new: Tensor, old: Tensor, maps: tuple[Array, ...], is_vectors: bool) -> None:
    """Along its first axes, `maps` give the old place of each new one."""
    if new.shape[len(maps) :] != old.shape[len(maps) :]:
        return
    places = [np.flatnonzero(each != UNKNOWN) for each in maps]
    values = old[np.ix_(*(each[at] for each, at in zip(maps, places, strict=True)))]
    if is_vectors:  # new words move into the old space, by the map that suits the shared ones
        shared = new[places[0]]
        gram = shared.T @ shared + torch.eye(new.shape[1])
        new.copy_(new @ torch.linalg.solve(gram, shared.T @ values))
    new[np.ix_(*places)] = values
