"""Trained encoders and their network as plain arrays, which score without PyTorch.

Each class reads the weights of the PyTorch module that has its name without `Frozen`.
Shapes: N rows, U words, K outputs.
"""

from collections.abc import Mapping
from itertools import count, takewhile
from typing import Any

import numpy as np

from scaleda.arrays.dense import Array
from scaleda.arrays.ragged import Ragged, offsets_from_lengths
from scaleda.batching.batch import Batch
from scaleda.dataset.stats import DatasetStats
from scaleda.ops.bags import BagsOfWords
from scaleda.ops.sums import weighted_sums

Arrays = Mapping[str, Array]


def under(prefix: str, arrays: Arrays) -> dict[str, Array]:
    """The arrays of one submodule, by their names within it."""
    return {
        name.removeprefix(f"{prefix}.").removesuffix("._extra_state"): values
        for name, values in arrays.items()
        if name.startswith(f"{prefix}.")
    }


def weighted_parts(
    terms: Array, parts: Ragged, weights: Array, lengths: Array
) -> tuple[Ragged, Array]:
    """The rows of an n-gram table whose sum is each term's vector, and the factor of each row."""
    own = parts.take(terms)
    return own, weights[own.values] / np.repeat(lengths[terms], own.lengths)


class FrozenWordEncoder:
    """A weighted sum of word vectors."""

    def __init__(self, settings: Any, stats: DatasetStats, arrays: Arrays) -> None:
        self._weighting, self._idf = settings.weighting, arrays["idf"]
        self.vectors = arrays.get("vectors.weight", np.zeros((len(self._idf), 0), np.float32))

    @property
    def width(self) -> int:
        """The number of its features."""
        return int(self.vectors.shape[1])

    def __call__(self, batch: Batch) -> Array:
        bags = BagsOfWords.of(batch.words)
        return weighted_sums(bags.offsets, bags.ids, self.word_weights(bags), *[self.vectors] * 2)

    def word_weights(self, bags: BagsOfWords) -> Array:
        """(M,) how much each word counts in its text."""
        return bags.weights(self._weighting, self._idf)

    def word_features(self, words: Array) -> Array:
        """(U, width) the features of each of these word ids alone."""
        return np.asarray(self.vectors[words])


class FrozenNgramEncoder(FrozenWordEncoder):
    """Each known word's n-grams are summed once, into its vector. Other terms have only a row."""

    def __init__(self, settings: Any, stats: DatasetStats, arrays: Arrays) -> None:
        self._weighting, self._idf, self._table = "tfidf", arrays["lengths"], arrays["table.weight"]
        words, parts = np.arange(stats.vocabulary_size), Ragged(arrays["offsets"], arrays["parts"])
        rows, factors = weighted_parts(words, parts, arrays["weights"], self._idf)
        tables = [self._table] * 2
        self.vectors = weighted_sums(rows.offsets, rows.values.astype(int), factors, *tables)

    def __call__(self, batch: Batch) -> Array:
        bags = BagsOfWords.of(batch.terms)
        weights = self.word_weights(bags)
        return weighted_sums(bags.offsets, bags.ids, weights, self.vectors, self._table)


class FrozenVectorEncoder:
    """Standardised vectors. A part that is blank stays at zero."""

    def __init__(self, settings: Any, stats: DatasetStats, arrays: Arrays) -> None:
        self.width, self._centre, self._scale = (
            len(arrays["scale"]),
            arrays["centre"],
            arrays["scale"],
        )
        parts = np.array(list(stats.vector_parts.values()) or [self.width])
        may_be_blank = stats.has_text or len(parts) > 1
        self._ends = offsets_from_lengths(parts) if may_be_blank else np.zeros(1, int)

    def __call__(self, batch: Batch) -> Array:
        features = batch.vectors - self._centre
        features *= self._scale
        for part in map(slice, self._ends[:-1], self._ends[1:]):
            features[~batch.vectors[:, part].any(1), part] = 0
        return np.asarray(features)


FROZEN: dict[str, Any] = {  # by the name of the input, in the order of the features
    "words": FrozenWordEncoder,
    "terms": FrozenNgramEncoder,
    "vector": FrozenVectorEncoder,
}


class FrozenItemNetwork:
    """The encoders of a model, and the linear map or perceptron that gives their logits."""

    def __init__(self, settings: Any, stats: DatasetStats, arrays: Arrays) -> None:
        self.inputs = {
            name: kind(settings, stats, own)
            for name, kind in FROZEN.items()
            if (own := under(f"inputs.{name}", arrays))
        }
        layers = (under(f"network.layers.{depth}", arrays) for depth in count())
        self._layers, self._linear = list(takewhile(bool, layers)), under("network.linear", arrays)
        if "words" in self.inputs and self._linear and not self._layers:
            self._narrow(self.inputs["words"])

    def _narrow(self, words: FrozenWordEncoder) -> None:
        """The map of a sum is the sum of the maps, so a word's logits may replace its vector."""
        own, others = np.split(self._linear["weight"], [words.width], 1)
        if len(own) < words.width:
            words.vectors = words.vectors @ own.T
            self._linear["weight"] = np.hstack([np.eye(len(own), dtype=np.float32), others])

    @staticmethod
    def can_hold(arrays: Arrays) -> bool:
        """Whether every encoder in a model's weights has a frozen form."""
        return all(name.partition(".")[0] in FROZEN for name in under("inputs", arrays))

    @property
    def text_encoder(self) -> FrozenWordEncoder | None:
        """The encoder of the words or the terms, if there is one."""
        return self.inputs.get("words") or self.inputs.get("terms")

    def __call__(self, batch: Batch) -> Array:
        """(N, K) the logits of each row."""
        features = [encoder(batch) for encoder in self.inputs.values()]
        return self._logits(np.hstack(features) if len(features) > 1 else features[0])

    def word_logits(self, words: Array) -> Array:
        """(U, K) the logits of each of these word ids alone, as if any other input were blank."""
        assert self.text_encoder is not None
        features = self.text_encoder.word_features(words)
        missing = sum(encoder.width for encoder in self.inputs.values()) - features.shape[1]
        return self._logits(np.pad(features, ((0, 0), (0, missing))))

    def _logits(self, features: Array) -> Array:
        x = features
        for depth, layer in enumerate(self._layers):
            x = _apply(layer, np.maximum(x, 0, out=x) if depth else x)
        if not self._linear:
            return x
        return x + _apply(self._linear, features) if self._layers else _apply(self._linear, x)


def _apply(layer: Arrays, x: Array) -> Array:
    y: Array = x @ layer["weight"].T
    y += layer["bias"]
    return y
