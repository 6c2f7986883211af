"""The function f, which gives each item K logits, for each kind of item."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from scaleda.data.batch import UNKNOWN, Batch
from scaleda.data.hashing import mix
from scaleda.data.ragged import Array
from scaleda.data.survey import Shape
from scaleda.data.vocabulary import Vocabulary
from scaleda.models.bags import Bags
from scaleda.models.layers import Noise, WordTable
from scaleda.models.logistic_lda.settings import Settings
from scaleda.models.tensors import to_tensor
from scaleda.models.word_vectors import X, group_words, learn_word_vectors


@dataclass(frozen=True)
class Items:
    """The items of a batch: its rows or, for documents, each distinct word of each row."""

    logits: Tensor  # (N, K)
    offsets: Array  # (G + 1,)
    weights: Array  # (N,)
    labels: Array  # (N,)
    words: Bags | None = None


class Network(nn.Module):
    def __init__(self, inputs: int, topics: int, settings: Settings) -> None:
        super().__init__()
        widths = (inputs, *settings.hidden, topics)
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(widths))
        self._dropout = settings.dropout

    def forward(self, x: Tensor, noise: Noise | None) -> Tensor:
        for depth, layer in enumerate(self.layers):
            x = x.relu() if depth else x
            x = layer(noise.dropout(x, self._dropout, depth) if noise else x)
        return x.float()


class _WordReader(nn.Module):
    """What the two encoders of text share."""

    def __init__(self, settings: Settings, shape: Shape, topics: int) -> None:
        super().__init__()
        self._settings = settings
        self.idf = np.ones(shape.vocabulary_size, np.float32)
        if settings.word_dimensions:
            self.vectors = WordTable(shape.vocabulary_size, settings.word_dimensions)
            self.network = Network(settings.word_dimensions, topics, settings)

    def get_extra_state(self) -> Tensor:  # saved with the weights, but kept on the host
        return torch.from_numpy(self.idf)

    def set_extra_state(self, state: Tensor) -> None:
        self.idf = state.cpu().numpy()

    def initialise(self, sample: Batch, vocabulary: Vocabulary, seed: int) -> None:
        self.idf = vocabulary.idf
        if width := self._settings.word_dimensions:
            vectors = learn_word_vectors(group_words(sample, vocabulary), width, seed)
            self.vectors.weight.copy_(torch.from_numpy(vectors))

    def bags(self, batch: Batch, seed: int | None) -> tuple[Bags, Array]:
        bags = Bags.of(batch.words)
        if seed is not None and self._settings.word_dropout:
            bags = bags.drop(self._settings.word_dropout, mix(batch.keys, seed))
        return bags, bags.tfidf(self.idf) if self._settings.weighting == "tfidf" else bags.counts


class DocumentEncoder(_WordReader):
    """Words are the items: a table of logits, a network over word vectors, or their sum."""

    def __init__(self, settings: Settings, shape: Shape, topics: int) -> None:
        super().__init__(settings, shape, topics)
        if settings.word_logits:
            self.table = WordTable(shape.vocabulary_size, topics)

    def initialise(self, sample: Batch, vocabulary: Vocabulary, seed: int) -> None:
        super().initialise(sample, vocabulary, seed)
        if self._settings.word_logits:
            guess = np.eye(self.table.weight.shape[1] + 1, dtype=np.float32)[sample.labels, :-1]
            mass = group_words(sample, vocabulary).T @ guess + X.get("nb_smooth", 0.01)
            logits = np.log(mass / mass.sum(0))
            seen = mass.max(1) > mass.min(1)
            logits = (logits - logits.mean(1, keepdims=True)) * seen[:, None]
            self.table.weight.copy_(torch.from_numpy(logits * X.get("nb_scale", 0.5)))

    def forward(self, batch: Batch, seed: int | None) -> Items:
        bags, weights = self.bags(batch, seed)
        logits = self.table(bags.distinct) if self._settings.word_logits else 0
        if self._settings.word_dimensions:
            noise = None if seed is None else Noise(seed, bags.distinct.view(np.uint64))
            logits = logits + self.network(self.vectors(bags.distinct), noise)
        assert isinstance(logits, Tensor)
        return Items(
            logits.index_select(0, to_tensor(bags.entries, logits.device)),
            bags.offsets[batch.offsets],
            weights * batch.weights[bags.rows] * X.get("w_scale", 1.0),
            np.full(len(weights), UNKNOWN),
            bags,
        )


class TextEncoder(_WordReader):
    """Short texts are the items: a network over the weighted sum of their words' vectors."""

    def forward(self, batch: Batch, seed: int | None) -> Items:
        bags, weights = self.bags(batch, seed)
        rows = self.vectors(bags.distinct)
        entries, offsets, factors = (to_tensor(a, rows.device) for a in (bags.entries, bags.offsets, weights))
        texts = functional.embedding_bag(
            entries, rows, offsets, mode="sum", per_sample_weights=factors, include_last_offset=True
        )
        logits = self.network(texts, None if seed is None else Noise(seed, batch.keys))
        return Items(logits, batch.offsets, batch.weights, batch.item_labels)


class VectorEncoder(nn.Module):
    """Vectors are the items: a network over them, centred and scaled."""

    centre: Tensor
    scale: Tensor

    def __init__(self, settings: Settings, shape: Shape, topics: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(shape.vector_length))
        self.register_buffer("scale", torch.ones(shape.vector_length))
        self.network = Network(shape.vector_length, topics, settings)

    def initialise(self, sample: Batch, vocabulary: None, seed: int) -> None:
        vectors = to_tensor(sample.vectors, self.centre.device)
        spread, centre = torch.std_mean(vectors, 0, correction=0)
        self.centre.copy_(centre)
        self.scale.copy_(torch.where(spread > 0, 1 / spread, 0))

    def forward(self, batch: Batch, seed: int | None) -> Items:
        x = (to_tensor(batch.vectors, self.centre.device) - self.centre).mul_(self.scale)
        logits = self.network(x, None if seed is None else Noise(seed, batch.keys))
        return Items(logits, batch.offsets, batch.weights, batch.item_labels)


ENCODERS = {
    "document": DocumentEncoder,
    "text": TextEncoder,
    "vector": VectorEncoder,
    "image": VectorEncoder,
}
