"""A logistic LDA whose groups are heard through a fitted layer, in place of its own updates."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from scaleda.arrays.dense import Array
from scaleda.batching.batch import Batch
from scaleda.models.logistic_lda.group_layer import REACH, GroupLayer, LayerModule
from scaleda.models.logistic_lda.pooling import PooledScorer
from scaleda.models.logistic_lda.pools import LEAST_VOTE
from scaleda.models.logistic_lda.scorer import LogisticScorer
from scaleda.models.novelty import Novelty
from scaleda.models.scorer import AttentionWeights, Inference, Pieces, Scorer
from scaleda.ops.base import Values

_SHARPENING = 2.0
Base: TypeAlias = LogisticScorer | PooledScorer


def with_layer(scorer: Scorer, layer: GroupLayer | None) -> Scorer:
    """The scorer with this group layer, if there is one."""
    return LayeredScorer(scorer, layer) if layer and isinstance(scorer, Base) else scorer


class LayeredScorer(Scorer):
    """Takes each row's logits from the `trained` model, and the rest from the layer."""

    LABELS_ARE_TOPICS = USES_GROUP_MEMORY = True

    def __init__(self, trained: Base, layer: GroupLayer) -> None:
        super().__init__(trained.settings, trained.stats)
        self.topics, self.named, self.ops = trained.topics, trained.named, trained.ops
        self.trained, self.layer = trained, LayerModule(layer, len(self.topics)).to(self.ops)

    def own_novelty(self) -> Novelty | None:
        return self.trained.own_novelty()

    def attend(self, batch: Batch) -> AttentionWeights:
        return self.trained.attend(batch)

    def attend_rows(self, batch: Batch, shares: Array) -> AttentionWeights | None:
        return self.trained.attend_rows(batch, shares)

    def row_outputs(self, batch: Batch) -> Array:
        return self.trained.row_outputs(batch)

    def infer(self, batch: Batch, items: bool) -> Inference:
        inference: Inference = self.compute(self._infer, self.trained.prepare(batch, None))
        return inference if items else replace(inference, items=None)

    def _infer(self, batch: Batch) -> Inference:
        own, totals, pooled = self._read(batch)
        items, counts = self._items(own, batch.weights, batch.offsets, totals, batch.memory)
        return replace(self._groups(counts, pooled, batch.memory), items=items)

    def infer_streaming(self, pieces: Pieces) -> Callable[[Batch], Inference]:
        """A piece's items also hear the nearest items of the pieces beside it."""

        def read(piece: Batch) -> tuple[Array, Array, Array]:
            found: tuple[Array, Array, Array] = self.compute(
                self._read, self.trained.prepare(piece, None)
            )
            return found

        parts, heads, tails = [], [], []
        for piece in pieces():
            own, totals, pooled = read(piece)
            parts.append((totals, pooled, piece.weights.clip(LEAST_VOTE).sum()))
            heads.append(own[: REACH + 1].copy())
            tails.append(own[-REACH - 1 :].copy())
        sums, outputs, votes = map(np.array, zip(*parts, strict=True))
        totals, memory, number = sums.sum(0, float).astype("f"), piece.memory, 0

        def items_of(piece: Batch) -> tuple[Array, Array]:
            nonlocal number  # the pieces come in their order
            number = number + 1 if piece.continues else 0
            before, own = tails[number - 1 : number], read(piece)[0]
            rows = np.vstack([*before, own, *heads[number + 1 : number + 2]])
            inside = slice(start := sum(map(len, before)), start + len(own))
            weights = np.full(len(rows), -1, np.float32)
            weights[inside] = piece.weights
            found = self.compute(
                self._items, rows, weights, np.array([0, len(rows)]), totals, memory
            )
            return found[0][inside], found[1]

        counts = np.sum([items_of(piece)[1] for piece in pieces()], 0, float).astype("f")
        whole = self.compute(self._groups, counts, self.trained.pool.join(outputs, votes), memory)
        return lambda piece: replace(whole, items=items_of(piece)[0])

    def _read(self, batch: Batch) -> tuple[Values, Values, Values]:
        """Each item's own logits, each group's sum of their softmax, and its pooled logits."""
        logits, pooled = self.trained.rows_and_groups(batch, None)
        own = self.layer.own_logits(logits)
        return (
            own,
            self.ops.segment_sum(self.ops.softmax(own), batch.offsets, batch.weights),
            pooled,
        )

    def _items(
        self, own: Values, weights: Values, offsets: Values, totals: Values, memory: Values
    ) -> tuple[Values, Values]:
        """The items' probabilities, and (2, G, K) their sums without any memory and with it.

        A negative weight marks a neighbour from another piece, which is not summed.
        """
        ops, p, votes = self.ops, self.ops.softmax(own), weights.clip(LEAST_VOTE) * (weights >= 0)
        heard = [totals] if memory is None else [totals, totals + self._single(memory)]
        found = [ops.softmax(own + self.layer.shifts(p, weights, offsets, each)) for each in heard]
        counts = [ops.segment_sum(each, offsets, votes) for each in found]
        return found[-1], ops.xp.stack([counts[0], counts[-1]])

    def _groups(self, counts: Values, pooled: Values, memory: Values) -> Inference:
        own, total = counts[0], counts[1] if memory is None else counts[1] + self._single(memory)
        labels, classes = (
            self.ops.softmax(self.layer.label_logits(own, pooled)),
            len(self.stats.classes),
        )
        if memory is not None:
            # Each earlier item has as much say as one of these. Their mix is sharpened, since the
            # label is its largest topic however many small ones there are.
            earlier, size = self._single(memory), total.sum(1)[:, None]
            mix = (labels * own.sum(1)[:, None] + earlier) / size
            labels = mix ** (1 + _SHARPENING * earlier.sum(1)[:, None] / size)
            labels = labels / labels.sum(1)[:, None]
        return Inference(
            shares=total / total.sum(1)[:, None],
            labels=labels[:, :classes] if classes else None,
            items=None,
            counts=None if memory is None else own,
        )

    def _single(self, memory: Values) -> Values:
        return self.ops.xp.asarray(memory, dtype=self.ops.xp.float32)
