"""Fitting the group layer on the logits of groups that a network has not learned from.

Those are as unsure as the logits of new rows. On its training rows a network is nearly always
right, so they would teach nothing about when to trust the group.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy.optimize
import scipy.special
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from scaleda.arrays.dense import UNKNOWN, Array
from scaleda.batching.batch import Batch
from scaleda.models.logistic_lda.group_layer import GroupLayer, LayerModule
from scaleda.models.logistic_lda.layered import Base
from scaleda.models.logistic_lda.pooling import PooledScorer
from scaleda.models.logistic_lda.pools import AnyPool
from scaleda.models.scorer import Scorer
from scaleda.ops import backend

_MOST_CELLS, _MOST_FOLLOWED = 500_000, 64  # logits to fit on; topics that get a table of pairs
_STEPS, _PRIOR = 25, 2.0  # of L-BFGS; the weight of each squared step from the start
_LEAST_LABELS, _PRIOR_SHARE = 10, 0.5
_CLEAR = 0.5  # the quantile of the items' leads from which no group can overrule one
_SHUFFLES, _LEAST_INFORMATION = 5, 0.02  # in nats, that the order must add
_OF_GROUP = "log_scale", "bias", "pull", "log_alpha", "log_alphas", "log_floor"
_OF_ORDER = "stay", "first", "last"
_OF_LABEL = "of_counts", "of_pooled", "growth", "label_bias"


def can_have_layer(network: Scorer) -> bool:
    """Whether it is a logistic LDA whose groups hold rows, and whose topics exclude each other."""
    stats = network.stats
    is_classes = stats.task in (None, "multiclass")
    return isinstance(network, Base) and is_classes and not stats.rows_are_groups


def default_layer(network: Scorer) -> GroupLayer | None:
    """The layer of a network that has no updates of its own, until one is fitted."""
    if not (can_have_layer(network) and isinstance(network, PooledScorer)):
        return None
    is_any = isinstance(network.pool, AnyPool)
    is_pooled = is_any or not network.stats.items_lead
    return GroupLayer(pull=not is_any, of_counts=not is_pooled, of_pooled=is_pooled)


@dataclass(frozen=True)
class LayerFit:
    """A layer to start from, and those of its weights for items that are `free` to be fitted."""

    network: Base
    start: GroupLayer
    free: tuple[str, ...] = ()

    @classmethod
    def choices(cls, network: Scorer, sample: Batch) -> list[Self | None]:
        """The ways of hearing groups that a sample's labels should decide between.

        None stands for the network's own updates. The list is empty if those have no rival.
        """
        if not (can_have_layer(network) and isinstance(network, Base) and len(sample)):
            return []
        default, count = default_layer(network), len(network.topics)
        is_closed = count == len(network.stats.classes) and not network.settings.other
        has_labels = is_closed and (sample.item_labels != UNKNOWN).sum() >= _LEAST_LABELS
        if not (has_labels or network.stats.has_order):
            return [cls(network, default)] if default else []
        sample, logits, _ = _read(network, sample)
        topics = np.where(sample.item_labels == UNKNOWN, logits.argmax(1), sample.item_labels)
        is_ordered = network.stats.has_order and _order_matters(topics, sample.groups)
        leads = logits.max(1) - np.sort(logits)[:, (count - 1) // 2]
        start = (default or GroupLayer()).changed(most_shift=max(np.quantile(leads, _CLEAR), 3))
        if has_labels:
            has_table = is_ordered and count <= _MOST_FOLLOWED
            ordered = start.changed(stay=is_ordered, follows=[0] * count**2 * has_table)
            free = _OF_GROUP + _OF_ORDER * is_ordered + ("follows",) * has_table
            own: list[Self | None] = [] if default else [None]
            return [*own, cls(network, start.changed(pull=0)), cls(network, ordered, free)]
        if not is_ordered:
            return [cls(network, default)] if default else []
        # An item's probabilities hold the topics' prior, which its neighbours must not repeat.
        prior = np.log(scipy.special.softmax(logits, 1).mean(0).clip(1e-4))
        bias = (_PRIOR_SHARE * (prior.mean() - prior)).tolist()
        return [cls(network, start.changed(pull=0, stay=1, bias=bias), ("stay",))]

    def __call__(self, sample: Batch) -> GroupLayer:
        """The layer that suits a sample: first for its items, and then for its groups' labels."""
        layer, (sample, logits, pooled) = self.start, _read(self.network, sample)
        count, ops = logits.shape[1], backend("cpu", True)
        sample = replace(sample, importance=sample.importance / sample.importance.mean().clip(1e-9))
        labels, importance = self._group_labels(sample), sample.joined().importance
        batch: Any = ops.upload(replace(sample.with_inputs({"logits": logits}), labels=labels))
        if self.free:
            loss = _item_loss if "bias" in self.free else _surprise
            layer = _minimise(layer, count, self.free, lambda module: loss(module, batch))
        if (labels != UNKNOWN).sum() < _LEAST_LABELS or count > len(self.network.stats.classes):
            return layer
        items = torch.add(*_forward(LayerModule(layer, count).to(ops), batch)).softmax(1)
        inputs = ops.segment_sum(items, batch.offsets, batch.weights), ops.upload(pooled)
        targets: tuple[Any, Any] = batch.labels, ops.upload(importance)
        return _minimise(
            layer, count, _OF_LABEL, lambda m: _loss(m.label_logits(*inputs), *targets)
        )

    def _group_labels(self, sample: Batch) -> Array:
        """With `group_label=any`, a group whose items all have labels has its own from those."""
        pool, starts = self.network.pool, sample.offsets[:-1]
        if not isinstance(pool, AnyPool) or not len(sample):
            return sample.labels
        is_whole = np.minimum.reduceat(sample.item_labels, starts) != UNKNOWN
        flags = np.where(sample.item_labels == pool.background, UNKNOWN, sample.item_labels)
        flags = np.maximum.reduceat(flags, starts)
        implied = np.where(flags == UNKNOWN, pool.background or 0, flags)
        return np.where(is_whole & (sample.labels == UNKNOWN), implied, sample.labels)


def _read(network: Base, sample: Batch) -> tuple[Batch, Array, Array]:
    """As many groups as are worth their time, with the logits of their rows and their own."""
    order = np.lexsort((sample.group_keys, ~sample.has_labels))
    cells = np.diff(sample.offsets)[order].cumsum() * len(network.topics)
    sample = sample.take(order[: 1 + cells.searchsorted(_MOST_CELLS)])
    rows, groups = network.compute(network.rows_and_groups, network.prepare(sample, None), None)
    return sample, rows, groups


def _order_matters(topics: Array, groups: Array) -> bool:
    """Whether a topic tells clearly more of the next one than it does in shuffled groups."""

    def information(topics: Array) -> float:
        pairs = np.column_stack([topics[:-1], topics[1:]])[groups[:-1] == groups[1:]]
        counts = [np.unique(each, axis=0, return_counts=True)[1] for each in (*pairs.T, pairs)]
        first, second, both = (-(c / c.sum() * np.log(c / c.sum())).sum() for c in counts)
        return float(first + second - both)

    noise = np.random.default_rng(0).random((_SHUFFLES, len(topics)))
    shuffled = [information(topics[np.lexsort((each, groups))]) for each in noise]
    return bool(
        information(topics) > np.mean(shuffled) + max(_LEAST_INFORMATION, 3 * np.std(shuffled))
    )


def _forward(module: LayerModule, batch: Any) -> tuple[Tensor, Tensor]:
    """Each item's own logits, and what its group adds to them."""
    own = module.own_logits(batch.inputs["logits"])
    totals = module.ops.segment_sum(p := own.softmax(1), batch.offsets, batch.weights)
    return own, module.shifts(p, batch.weights, batch.offsets, totals)


def _item_loss(module: LayerModule, batch: Any) -> Tensor:
    """The items of a large group are much alike, so each counts for less."""
    sizes = batch.offsets.diff()
    weights = batch.importance * sizes.repeat_interleave(sizes) ** -0.5
    return _loss(torch.add(*_forward(module, batch)), batch.item_labels, weights)


def _loss(logits: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    losses = cross_entropy(logits, labels, ignore_index=UNKNOWN, reduction="none")
    return losses @ weights


def _surprise(module: LayerModule, batch: Any) -> Tensor:
    """With no labels: how badly each item's content is foreseen from the other items.

    The likelihood of a content under a topic is its probability of that topic, over the topic's
    mean probability.
    """
    own, shifts = _forward(module, batch)
    likelihoods = own.log_softmax(1) - own.softmax(1).mean(0).clamp(min=1e-9).log()
    return -(shifts.log_softmax(1) + likelihoods).logsumexp(1).sum()


def _minimise(
    start: GroupLayer, topics: int, free: tuple[str, ...], loss: Callable[[LayerModule], Tensor]
) -> GroupLayer:
    """The layer with the `free` weights fitted. With few labels they stay near their start."""
    module = LayerModule(start, topics)
    module.PARAMETERS = free
    weights = list(module.to(backend("cpu", True)).parameters())
    first, scale = parameters_to_vector(weights).detach(), max(1.0, abs(loss(module).item()))

    def objective(values: Array) -> tuple[float, Array]:
        vector_to_parameters(torch.from_numpy(values).float(), weights)
        away = (parameters_to_vector(weights) - first).square().sum()
        value = (loss(module) + _PRIOR * away) / scale
        return value.item(), parameters_to_vector(
            torch.autograd.grad(value, weights)
        ).double().numpy()

    # PyTorch's own optimisers import its compiler, which takes longer than this whole fit.
    best = scipy.optimize.minimize(
        objective, first.numpy(), method="L-BFGS-B", jac=True, options={"maxiter": _STEPS}
    )
    vector_to_parameters(torch.from_numpy(best.x).float(), weights)
    found = {name: each.tolist() for name, each in zip(free, weights, strict=True)}
    own = {n: v if isinstance(getattr(start, n), tuple) else v[0] for n, v in found.items()}
    return start.changed(**own)
