"""Inference for a model whose groups have a Dirichlet over topics, given its items' logits.

`Ops.iterate_updates` has the equations. Shapes: G groups, N items, K topics.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from scaleda.arrays.dense import Array
from scaleda.batching.batch import Batch
from scaleda.dataset.stats import DatasetStats
from scaleda.models.logistic_lda.items import ItemEncoder, Items
from scaleda.models.logistic_lda.settings import topic_names
from scaleda.models.scorer import Inference, Pieces, Scorer
from scaleda.ops.base import Groups, Ops, Values

if TYPE_CHECKING:
    from scaleda.ops.torch.noise import Noise


class DirichletScorer(Scorer):
    """Runs the updates of each group on the logits that its `encoder` gives."""

    LABELS_ARE_TOPICS = USES_GROUP_MEMORY = True

    def __init__(
        self,
        settings: Any,
        stats: DatasetStats,
        encoder: Callable[[Any, DatasetStats, tuple[str, ...]], ItemEncoder],
        seeded: Iterable[str] = (),
    ) -> None:
        """`encoder` builds that from the settings, the stats and the topics."""
        super().__init__(settings, stats)
        self.topics = topic_names(stats, settings.topics, seeded)
        self.named = len({*stats.classes, *seeded})
        self.encoder = encoder(settings, stats, self.topics)

    def shrink(self) -> None:
        self.encoder.shrink()

    def row_logits(self, batch: Batch, noise: "Noise | None") -> Values:
        """(N, K) the logits of each row of a prepared batch."""
        return self.encoder(batch, noise).logits

    def row_outputs(self, batch: Batch) -> Array:
        outputs: Array = self.compute(self.row_logits, self.encoder.prepare(batch), None)
        return outputs

    def infer(self, batch: Batch, items: bool) -> Inference:
        inference: Inference = self.compute(self._infer, self.encoder.prepare(batch), items)
        return inference

    def _infer(self, batch: Batch, items: bool) -> Inference:
        ops, iterations, encoded = self.ops, self.settings.iterations, self.encoder(batch, None)
        groups, own = self._groups(encoded.offsets, encoded.weights), None
        a = ops.update_groups(encoded.logits, groups, iterations)
        if batch.memory is not None:
            own = self._counts(encoded, ops.digamma(a))
            a = ops.update_groups(encoded.logits, self._recalling(groups, batch.memory), iterations)
        return self._inference(a, own, encoded, items)

    def infer_streaming(self, pieces: Pieces) -> Callable[[Batch], Inference]:
        ops, iterations, memory = self.ops, self.settings.iterations, next(iter(pieces())).memory

        def count(psi: Values) -> Values:
            """One pass over the group."""
            encoded = (self.encoder(ops.upload(self.encoder.prepare(p)), None) for p in pieces())
            return ops.xp.vstack([self._counts(each, psi) for each in encoded]).sum(0)[None]

        with ops.no_grad():
            group = self._groups(ops.arange(2), None)  # `count` knows its items
            a = ops.iterate_updates(count, group, iterations)
            own = None if memory is None else count(ops.digamma(a))
            if memory is not None and memory.any():
                a = ops.iterate_updates(
                    count, self._recalling(group, ops.upload(memory)), iterations
                )

        def answer(piece: Batch) -> Inference:
            return self._inference(a, own, self.encoder(piece, None), True)

        return lambda piece: self.compute(answer, self.encoder.prepare(piece))

    def _groups(self, offsets: Values, weights: Values) -> Groups:
        """The constants of groups in which no label is held fixed."""
        count, label_weight = len(offsets) - 1, self.settings.label_weight
        prior = self.ops.full((count, len(self.topics)), self.settings.alpha)
        return Groups(offsets, weights, prior, self.ops.full((count,), label_weight), label_weight)

    def _recalling(self, groups: Groups, memory: Values) -> Groups:
        xp = self.ops.xp
        return replace(groups, prior=xp.asarray(groups.prior + memory, dtype=xp.float32))

    def _counts(self, items: Items, psi: Values) -> Values:
        """(G, K) sum_n w_n p_dn"""
        p = self.ops.shifted_softmax(items.logits, items.offsets, psi)
        return self.ops.segment_sum(p, items.offsets, items.weights)

    def _item_probabilities(self, items: Items, psi: Values) -> Values:
        shifts = pull(self.ops, psi, self.settings.group_pull)
        return self.ops.shifted_softmax(items.logits, items.offsets, shifts)

    def _inference(self, a: Values, own: Values, encoded: Items, items: bool) -> Inference:
        ops, psi, classes = self.ops, self.ops.digamma(a), len(self.stats.classes)
        counts = (a - self.settings.alpha).clip(1e-12)
        return Inference(
            shares=counts / counts.sum(1)[:, None],
            labels=ops.softmax(self.settings.label_weight * psi)[:, :classes] if classes else None,
            items=self._item_probabilities(encoded, psi) if items else None,
            words=encoded.words,
            counts=own,
        )


def pull(ops: Ops, logits: Values, most: float | None) -> Values:
    """What a group adds to its items' logits: its own, with none over `most` below the best."""
    shifts = logits - ops.xp.amax(logits, 1)[:, None]
    return shifts.clip(-most) if most else shifts
