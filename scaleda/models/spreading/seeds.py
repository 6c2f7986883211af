"""The labelled points that spreading starts from, and what they say of the others.

Shapes: N points, of which L have labels, and C classes or tags.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit, logit, softmax

from scaleda.arrays.dense import Array
from scaleda.discovery.points import Points

MOST_LABELS = 5000  # that are learned from here, at a cost of their square
_WORDS_BESIDE_VECTORS = 0.4
_EXAMPLE_WEIGHT = 0.3  # beside a labelled row
_STEPS, _STEP_SIZE, _MOMENTUM, _POWER_STEPS = 60, 4.0, 0.9, 8


@dataclass(frozen=True)
class Seeds:
    """What is known of the points. The examples of a taxonomy are among the labelled ones."""

    labels: Array  # (N, C) ones and zeros
    is_labelled: Array
    is_example: Array
    features: Points  # they may be finer than those by which neighbours are found

    @cached_property
    def counts(self) -> Array:
        """(C,) how many of the user's own rows have each label."""
        return np.asarray(self.labels[~self.is_example].sum(0))

    def nearness(self) -> Array:
        """(N, C) the cosine between each point and the mean of each class."""
        return self._scores(self._normalised(self._targets))

    def class_scores(self) -> Array:
        """(N, C) by logistic regression. A class with few labels has weights as long as any."""
        return self._scores(self._normalised(self._descend(lambda logits: softmax(logits, 1))))

    def tag_logits(self) -> Array:
        """(N, C) by a logistic regression for each tag, which starts at the tag's rate."""
        bias = logit((self._targets.sum(0) + 1) / (len(self._targets) + 2))
        return np.asarray(self._scores(self._descend(lambda logits: expit(logits + bias))) + bias)

    def _descend(self, predict: Callable[[Array], Array]) -> Array:
        """(L, C) the weight of each labelled point, by Nesterov's method. Stopping regularises."""
        weights = np.where(self.is_example[self._chosen], _EXAMPLE_WEIGHT, 1).astype("f")[:, None]
        direction = np.random.default_rng(0).random(len(self._kernel), np.float32)
        for _ in range(_POWER_STEPS):  # for the kernel's largest eigenvalue
            direction = self._kernel @ (direction / np.linalg.norm(direction).clip(1e-9))
        rates = weights * _STEP_SIZE / np.linalg.norm(direction).clip(1)
        duals = velocity = np.zeros_like(self._targets)
        for _ in range(_STEPS):
            errors = self._targets - predict(self._kernel @ (duals + _MOMENTUM * velocity))
            velocity = _MOMENTUM * velocity + rates * errors
            duals = duals + velocity
        return np.asarray(duals)

    def _normalised(self, duals: Array) -> Array:
        return np.asarray(duals / np.sqrt((duals * (self._kernel @ duals)).sum(0).clip(1e-12)))

    def _scores(self, duals: Array) -> Array:
        points, known = self.features, self._known
        by_words = self._of_words * (points.words @ (known.words.T @ duals))
        return np.asarray(points.vectors @ (known.vectors.T @ duals) + by_words, np.float32)

    @cached_property
    def _chosen(self) -> Array:
        labelled = np.flatnonzero(self.is_labelled)
        return labelled[np.argsort(~self.is_example[labelled], kind="stable")[:MOST_LABELS]]

    @cached_property
    def _targets(self) -> Array:
        return np.asarray(self.labels[self._chosen], np.float32)

    @cached_property
    def _known(self) -> Points:
        return self.features.take(self._chosen)

    @property
    def _of_words(self) -> float:
        return _WORDS_BESIDE_VECTORS if self.features.vectors.size else 1

    @cached_property
    def _kernel(self) -> Array:
        words, vectors = self._known.words, self._known.vectors
        return np.asarray(vectors @ vectors.T + self._of_words * (words @ words.T).toarray(), "f")
