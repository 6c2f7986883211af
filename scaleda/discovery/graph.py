"""The graph that links each point to its nearest neighbours, and what it says of clusters."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse
import torch

from scaleda.arrays.dense import Array, inverse_permutation, one_hot, unit_rows
from scaleda.discovery.points import Points

_BLOCK_CELLS = 1 << 23
_FAINT = 0.05  # such words of a long text are mostly common ones, which cost much and add little
_WALKS, _STEPS = 4, 40


@dataclass(frozen=True)
class Graph:
    """A symmetric graph, whose links weigh the cosine between their two points."""

    weights: scipy.sparse.csr_array  # (N, N)

    @classmethod
    def of(cls, points: Points, neighbours: int) -> Self:
        """Link each point to so many others: by their vectors, or else by their words."""
        size, has_vectors = len(points), points.vectors.shape[1]
        rows: Any = (
            unit_rows(points.vectors) if has_vectors else points.words * (points.words > _FAINT)
        )
        columns, step, found = rows.T if has_vectors else rows.T.tocsr(), _BLOCK_CELLS // size, []
        for start in range(0, size, step):
            product = rows[start : start + step] @ columns
            cosines = torch.from_numpy(product if has_vectors else product.toarray())
            cosines.diagonal(start).zero_()
            found.append(cosines.topk(neighbours, 1, sorted=False))
        values, others = (torch.cat(each).numpy().ravel() for each in zip(*found, strict=True))
        offsets = np.arange(size + 1) * neighbours
        links = scipy.sparse.csr_array((values.clip(0), others, offsets), (size, size))
        return cls(links.maximum(links.T))

    @cached_property
    def degrees(self) -> Array:
        """(N,) the weight of each point's links."""
        return np.asarray(self.weights.sum(1)).clip(1e-9)

    def smooth(self, values: Array, share: float) -> Array:
        """(N, any) each point's values, with a `share` replaced by the mean of its neighbours'."""
        means = self.weights @ values / self.degrees[:, None]
        return np.asarray((1 - share) * values + share * means)

    def links(self, clusters: Array, count: int) -> Array:
        """(K, K) the weight of the links between each two clusters."""
        members = one_hot(clusters, count)
        return np.asarray((members.T @ self.weights @ members).toarray(), float)

    def assortativity(self, clusters: Array, count: int) -> float:
        """The share of the links within clusters, on a scale from 0 for chance to 1 for all.

        Unlike modularity, it does not favour clusters of equal size.
        """
        links = self.links(clusters, count) / self.degrees.sum()
        chance = links.sum(1) @ links.sum(1)
        return float((np.trace(links) - chance) / max(1 - chance, 1e-9))

    def ties(self, clusters: Array, count: int) -> Array:
        """(K, K) the normalised cut between each two clusters, which is high for duplicates."""
        links = self.links(clusters, count)
        shares = links / links.sum(1, keepdims=True).clip(1e-9)
        return np.asarray((shares + shares.T) * (1 - np.eye(count)))

    def bisect(self, clusters: Array, count: int, least: float, seed: int) -> tuple[Array, Array]:
        """Each cluster's lowest normalised cut (K,), and each point's side of that cut (N,).

        Both sides keep at least the share `least` of all links, or else the cut is infinite.
        """
        edges = self.weights.tocoo()
        is_inner = clusters[edges.row] == clusters[edges.col]
        ends, weights = (edges.row[is_inner], edges.col[is_inner]), edges.data[is_inner]
        inner = scipy.sparse.csr_array((weights, ends), edges.shape)
        degrees = self.degrees.astype(float)
        volumes = np.bincount(clusters, degrees, count)
        lowest, sides = np.full(count, np.inf), np.zeros(len(clusters), bool)
        for values in _slow_modes(inner, clusters, count, seed).T:
            order = np.lexsort((values, clusters))
            places, owners = inverse_permutation(order), clusters[order]
            opened = weights * np.sign(places[ends[1]] - places[ends[0]])
            crossing = np.bincount(places[ends[0]], opened, len(order)).cumsum()
            before = degrees[order].cumsum() - (volumes.cumsum() - volumes)[owners]
            after = (volumes[owners] - before).clip(1e-9)
            is_wide = np.minimum(before, after) > least * volumes.sum()
            cuts = np.where(is_wide, crossing / before + crossing / after, np.inf)
            best = np.lexsort((cuts, owners))[np.searchsorted(owners, clusters)]
            sides = np.where(cuts[best] < lowest[clusters], places > best, sides)
            np.minimum.at(lowest, clusters, cuts[best])
        return lowest, sides


def _slow_modes(inner: scipy.sparse.csr_array, clusters: Array, count: int, seed: int) -> Array:
    """(N, some) noise, averaged along each cluster's links until only its weakest cuts show.

    This is the power method for every cluster's Fiedler vector at once. The damping keeps a few
    points with hardly any links from being cut off first.
    """
    members, degrees = one_hot(clusters, count).T, inner.sum(1)[:, None] + 1e-9
    values = np.random.default_rng(seed).standard_normal((len(clusters), _WALKS))
    for _ in range(_STEPS):
        values = inner @ values / (degrees + 0.1 * degrees.mean())
        values -= (members @ (values * degrees))[clusters] / (members @ degrees)[clusters]
        values /= np.sqrt(members @ values**2)[clusters] + 1e-30
    return values
