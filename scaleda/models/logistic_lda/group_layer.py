"""The group layer: how much an item's group and its neighbours add to its own logits.

    own    = scale * logits + bias
    others = the sum of softmax(own) over the other items of the group
    shift  = pull * log(alpha + floor * sum(others) + others) + log(before) + log(after)

`before` and `after` are the messages of a chain of topics along the group's order. Unlike in the
paper's update, an item does not vote for itself, and `pull` is free: at 0 the group is ignored.
Shapes: G groups, N items, K topics.
"""

from typing import Any, Self

import numpy as np

from scaleda.ops.base import Values
from scaleda.ops.module import Module
from scaleda.records import Record

REACH = 6  # of the chain's messages, in items on either side
_PRIOR_COUNT = 0.3  # of each topic, for a group's label
_LARGEST_STEP = 9.0  # in logits, so that the messages stay within float32


class GroupLayer(Record):
    """The layer's weights, as a model's manifest stores them. An empty list stands for zeros."""

    log_scale: float = 0.0
    bias: tuple[float, ...] = ()  # (K,)
    pull: float = 1.0
    log_alpha: float = -1.0
    log_alphas: tuple[float, ...] = ()  # (K,) added to that
    log_floor: float = -5.0  # keeps a very large group from being ever surer
    most_shift: float = 3.0  # before the scale, so that an item with clear evidence keeps its topic
    stay: float = 0.0  # the logit by which an item has the topic of the one before
    follows: tuple[float, ...] = ()  # (K * K,) and that by which one topic follows another
    first: tuple[float, ...] = ()  # (K,) the logits of a group's first item
    last: tuple[float, ...] = ()
    # A group's label follows from the log of its topics' counts, and from its pooled logits.
    of_counts: float = 1.0
    of_pooled: float = 0.0
    growth: float = 0.0  # both are multiplied by the group's size to this power
    label_bias: tuple[float, ...] = ()

    @property
    def uses_order(self) -> bool:
        """Whether neighbours count for more than other items."""
        return bool(self.stay or self.follows)

    def changed(self, **weights: Any) -> "GroupLayer":
        """A copy with other weights."""
        return GroupLayer(**dict(self) | weights)

    @classmethod
    def mean(cls, layers: "list[GroupLayer]") -> Self:
        """The layer whose weights are the means of theirs."""
        columns = {name: [getattr(each, name) for each in layers] for name in cls.model_fields}
        sums = {n: sum(np.array(v) for v in values if v != ()) for n, values in columns.items()}
        means = {name: np.round(total / len(layers), 3).tolist() for name, total in sums.items()}
        return cls(**{name: v for name, v in means.items() if set(columns[name]) != {()}})


class LayerModule(Module):
    """The forward pass of a `GroupLayer`, on either back end."""

    def __init__(self, layer: GroupLayer, topics: int) -> None:
        self._uses_order, self._has_table = layer.uses_order, bool(layer.follows)
        for name, value in layer:
            setattr(
                self, name, np.zeros(topics, "f") if value == () else np.array(value, "f", ndmin=1)
            )

    def __getattr__(self, name: str) -> Any:  # so that a type checker knows of the weights
        raise AttributeError(name)

    def own_logits(self, logits: Values) -> Values:
        """(N, K) of each item by itself."""
        return logits * self.ops.xp.exp(self.log_scale) + self.bias

    def shifts(self, p: Values, weights: Values, offsets: Values, totals: Values) -> Values:
        """(N, K) what the other items add to each one's logits, given their own probabilities.

        `totals` (G, K) are the weighted sums of those, with any counts from the group's memory.
        """
        xp, owners = self.ops.xp, self.ops.owners(offsets, len(p))
        others = (self.ops.take(totals, owners) - p * weights[:, None]).clip(0)
        least = xp.exp(self.log_floor) * others.sum(1)[:, None]
        shifts = self.pull * xp.log(others + least + xp.exp(self.log_alpha + self.log_alphas))
        if self._uses_order:
            shifts = shifts + self._messages(p, owners, 1) + self._messages(p, owners, -1)
        return xp.maximum(
            shifts - xp.amax(shifts, 1)[:, None], -self.most_shift * xp.exp(self.log_scale)
        )

    def label_logits(self, counts: Values, pooled: Values) -> Values:
        """(G, K) of each group's label."""
        evidence = self.of_counts * self.ops.xp.log(counts + _PRIOR_COUNT) + self.of_pooled * pooled
        return evidence * (1 + counts.sum(1)[:, None]) ** self.growth + self.label_bias

    def _messages(self, p: Values, owners: Values, step: int) -> Values:
        """(N, K) the log of the chain's messages from the items before (1) or after (-1).

        All items pass theirs on at once, which after `REACH` rounds is exact for that many items.
        """
        ops, xp, places = self.ops, self.ops.xp, self.ops.arange(len(p)) - step
        is_end = (xp.roll(owners, step, 0) != owners) | (places < 0) | (places >= len(p))
        at_end = is_end[:, None] * xp.exp(self.first if step > 0 else self.last)
        passed, messages = xp.roll(p, step, 0) * ~is_end[:, None], at_end + ~is_end[:, None]
        table = self._transitions()
        for _ in range(REACH):
            sent = passed * xp.roll(messages, step, 0)
            if table is None:
                sent = sent * xp.expm1(self.stay.clip(max=_LARGEST_STEP)) + sent.sum(1)[:, None]
            else:
                sent = sent @ (table if step > 0 else table.T)
            messages = sent + at_end
        return ops.xp.log(messages + 1e-30)

    def _transitions(self) -> Values:
        """(K, K) how much likelier each topic is after each other one; None if only `stay` is."""
        if not self._has_table:
            return None
        topics = self.ops.arange(len(self.bias))
        table = self.follows.reshape(len(topics), -1) + self.stay * (topics[:, None] == topics)
        return self.ops.xp.exp(table.clip(-_LARGEST_STEP, _LARGEST_STEP))
