"""The Gaussian-softmax topic model (Miao, Grefenstette and Blunsom, 2017), which TAM builds on."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from scaleda.arrays.dense import UNKNOWN, Array
from scaleda.arrays.ragged import Ragged
from scaleda.batching.batch import Batch
from scaleda.dataset.stats import DatasetStats, TaskName
from scaleda.models.base import IdMaps, StepContext, TopicModel
from scaleda.models.scorer import Inference, Pieces
from scaleda.models.tam.defaults import gsm_defaults
from scaleda.models.tam.initialisation import initial_topics
from scaleda.models.tam.networks import Decoder, InferenceNetwork
from scaleda.models.tam.settings import TopicSettings
from scaleda.ops.bags import BagsOfWords
from scaleda.ops.layers import HostArray
from scaleda.ops.noise import KeyedNoise
from scaleda.ops.tensors import to_array, to_tensor
from scaleda.ops.weights import copy_weights, named_tensors
from scaleda.records import Record
from scaleda.text.vocabulary import Vocabulary


class GSM(TopicModel):
    """A variational autoencoder of bags of words, whose latent vector gives a mix of topics."""

    Settings: ClassVar[type[Record]] = TopicSettings
    TASKS: ClassVar[tuple[TaskName, ...]] = ()
    MIXED_PRECISION = False  # its layers are too small to gain, and its likelihoods need the digits
    settings: TopicSettings

    def __init__(self, settings: TopicSettings, stats: DatasetStats) -> None:
        super().__init__(settings, stats)
        self.topics = tuple(f"t{number}" for number in range(settings.topics))
        words = min(settings.topic_words, stats.vocabulary_size - stats.stop_words)
        self.places = HostArray(np.full(stats.vocabulary_size, -1, np.int32))  # among those words
        self.idf = HostArray(np.ones(words, np.float32))
        self.encoder, self.decoder = InferenceNetwork(settings, words), Decoder(settings, words)

    @classmethod
    def defaults(cls, stats: DatasetStats, asked: Any) -> dict[str, Any]:
        return gsm_defaults(stats, asked)

    def initialise(self, sample: Batch, vocabulary: Vocabulary | None, seed: int) -> None:
        assert vocabulary is not None
        count = len(self.idf.values)
        ids = np.flatnonzero(~vocabulary.is_stop)[:count]
        self.places.values[ids], self.idf.values = np.arange(count), vocabulary.idf[ids]
        bags = BagsOfWords.of(self._topic_words(sample.group_words))
        counts, tfidf = (bags.matrix(v, count) for v in (bags.counts, bags.tfidf(self.idf.values)))
        earlier = (
            None if sample.parent_topics is None else sample.parent_topics[sample.offsets[:-1]]
        )
        self.decoder.initialise(initial_topics(counts, tfidf, earlier, len(self.topics), seed))

    def inherit(self, old: Self, maps: IdMaps) -> None:
        theirs, axes = named_tensors(old), self._axes(old, maps)
        for name, weight in named_tensors(self).items():
            if name in theirs:
                copy_weights(weight, theirs[name], *axes.get(name, ()))

    def _axes(self, old: Self, maps: IdMaps) -> dict[str, tuple[Array, ...]]:
        """For the weights whose first axis runs over words or classes, their old positions."""
        places = np.append(old.places.values, UNKNOWN)[maps.words[self.places.values >= 0]]
        return {"encoder.words": (places,), "decoder.word_vectors": (places,)}

    def loss(self, batch: Batch, context: StepContext) -> Tensor:
        return self._sample_topics(batch, context)[1]

    def validation_sums(self, batch: Batch) -> dict[str, Tensor]:
        return {"completion": self._completion(self._topic_words(batch.group_words))}

    def validation_metrics(self, totals: dict[str, Tensor]) -> dict[str, float]:
        total, count = totals["completion"].tolist()
        score = total / max(1, count)
        return {"completion_perplexity": float(np.exp(-score)), "score": score}

    @torch.no_grad()
    def infer(self, batch: Batch, items: bool) -> Inference:
        t = self._shares(batch.group_words)
        return self._with_items(batch, t) if items else Inference(to_array(t), None, None)

    @torch.no_grad()
    def infer_streaming(self, pieces: Pieces) -> Callable[[Batch], Inference]:
        size = len(self.idf.values)
        counts = np.zeros(size, np.float32)
        for piece in pieces():
            counts += np.bincount(self._topic_words(piece.words).values, minlength=size)
        ids = np.flatnonzero(counts)
        bag = BagsOfWords(np.array([0, len(ids)]), ids, counts[ids])
        t = self.decoder.shares(self.encoder(bag, self.idf.values)[0])
        return lambda piece: self._with_items(piece, t)

    @torch.no_grad()
    def _with_items(self, batch: Batch, t: Tensor) -> Inference:
        bags = BagsOfWords.of(batch.words)
        places, rows, groups = (
            to_tensor(array.astype(np.int64), t.device)
            for array in (self.places.values[bags.ids], bags.rows, batch.groups)
        )
        is_own = (places >= 0)[:, None]
        # p(z | word, t). A word outside the topic model's vocabulary has its group's shares.
        joint = t[groups[rows]] * torch.where(is_own, self.decoder.beta()[places] + 1e-30, 1)
        words = joint / joint.sum(1, keepdim=True)
        if self.stats.words_are_items:
            return Inference(to_array(t), None, to_array(words), bags)
        counts = to_tensor(bags.counts, t.device)[:, None] * is_own
        texts = (1e-6 * t[groups]).index_add(0, rows, counts * words)
        return Inference(to_array(t), None, to_array(functional.normalize(texts, 1)))

    @torch.no_grad()
    def word_likelihoods(self, batch: Batch) -> dict[str, Array]:
        words = self._topic_words(batch.group_words)
        whole = self.decoder.log_likelihoods(self._posterior_mean(words), BagsOfWords.of(words))
        lengths = to_tensor(words.lengths, whole.device)
        sums = {
            "perplexity": torch.stack([(whole / lengths.clamp(min=1)).sum(), (lengths > 0).sum()]),
            "completion_perplexity": self._completion(words),
        }
        return {name: to_array(pair.double()) for name, pair in sums.items()}

    @property
    def _device(self) -> torch.device:
        return self.decoder.topic_vectors.device

    def _topic_words(self, words: Ragged) -> Ragged:
        """The words of the topic model's vocabulary, by their places in it."""
        places = self.places.values[words.values]
        return Ragged(words.offsets, places).filter(places >= 0)

    def _shares(self, words: Ragged) -> Tensor:
        return self._posterior_mean(self._topic_words(words))

    def _posterior_mean(self, own: Ragged) -> Tensor:
        return self.decoder.shares(self.encoder(BagsOfWords.of(own), self.idf.values)[0])

    def _sample_topics(self, batch: Batch, context: StepContext) -> tuple[Tensor, Tensor]:
        """One sample of t, and minus the topic model's terms of equation 9 for each document."""
        settings, noise = self.settings, KeyedNoise(context.seed, batch.group_keys)
        words = self._topic_words(batch.group_words)
        seen = noise.drop_values(
            words, 2 * settings.topic_word_dropout * noise.uniform(1, 5)[:, 0], 6
        )
        mu, log_variance = self.encoder(
            BagsOfWords.of(seen), self.idf.values, noise, context.all_reduce_sum
        )
        epsilon = to_tensor(noise.normal(settings.topics, 7), mu.device)
        t = self.decoder.shares(mu + (log_variance / 2).exp() * epsilon)
        divergence = (mu.square() + log_variance.exp() - 1 - log_variance).sum(1) / 2
        losses = settings.kl_weight * divergence - self.decoder.log_likelihoods(
            t, BagsOfWords.of(words)
        )
        return t, losses.sum() / context.all_reduce_sum(torch.ones_like(losses).sum()).clamp(min=1)

    def _completion(self, own: Ragged) -> Tensor:
        """The log likelihood of every second word given the others, and the number of those."""
        is_scored = own.positions % 2 == 1
        t = self._posterior_mean(own.filter(~is_scored))
        total = (
            self.decoder.log_likelihoods(t, BagsOfWords.of(own.filter(is_scored))).double().sum()
        )
        return torch.stack([total, torch.full_like(total, int(is_scored.sum()))])
