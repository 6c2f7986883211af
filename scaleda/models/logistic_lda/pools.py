"""How the logits of a group's rows make its own. Shapes: G groups, N rows, K outputs."""

from dataclasses import dataclass

import numpy as np

from scaleda.arrays.dense import Array
from scaleda.batching.batch import Batch
from scaleda.ops.base import Ops, Values

LEAST_VOTE = 1e-6  # a row with no evidence, such as "who are you", counts only if all have none
_LARGEST_LOGIT = 30


class MeanPool:
    """A group's logits are the mean of those of its rows."""

    def __call__(self, ops: Ops, logits: Values, batch: Batch) -> Values:
        """(G, K) from the logits (N, K) of the batch's rows."""
        if len(logits) == len(batch):
            return logits
        votes, owners = batch.weights.clip(LEAST_VOTE), ops.owners(batch.offsets, len(logits))
        totals = ops.take(ops.bincount(owners, votes, len(batch)), owners)
        return ops.segment_sum(logits, batch.offsets, votes / totals)

    def join(self, pieces: Array, votes: Array) -> Array:
        """(1, K) of one group, from the logits (P, 1, K) and the votes (P,) of its pieces."""
        return np.asarray(np.average(pieces, 0, votes.astype(float)), np.float32)


@dataclass(frozen=True)
class AnyPool(MeanPool):
    """A group has a label if any of its rows does, so the rows' odds add up.

    The odds of a class are against the `background` class. Tags have none.
    """

    background: int | None

    def __call__(self, ops: Ops, logits: Values, batch: Batch) -> Values:
        if self.background is not None:
            logits = logits - logits[:, self.background, None]
        odds = ops.xp.exp(logits.clip(-_LARGEST_LOGIT, _LARGEST_LOGIT))
        sums = ops.segment_sum(odds, batch.offsets, batch.weights.clip(LEAST_VOTE))
        return ops.xp.log(sums) * (ops.arange(sums.shape[1]) != self._position)

    def join(self, pieces: Array, votes: Array) -> Array:
        is_counted = np.arange(pieces.shape[2]) != self._position
        return np.asarray(np.logaddexp.reduce(pieces) * is_counted, np.float32)

    @property
    def _position(self) -> int:
        return -1 if self.background is None else self.background
