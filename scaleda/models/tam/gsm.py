"""The Gaussian-softmax topic model (Miao, Grefenstette and Blunsom, 2017), which TAM builds on."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from scaleda.arrays.bags import BagsOfWords
from scaleda.arrays.dense import UNKNOWN, Array
from scaleda.arrays.ragged import Ragged
from scaleda.batching.batch import Batch
from scaleda.dataset.stats import DatasetStats
from scaleda.models.base import IdMaps, ModelSpec, StepContext, TopicModel, weighted_mean
from scaleda.models.scorer import Inference, Pieces
from scaleda.models.tam.defaults import gsm_defaults
from scaleda.models.tam.deletion import delete_words, random_shares
from scaleda.models.tam.initialisation import initial_topics
from scaleda.models.tam.networks import Decoder, InferenceNetwork
from scaleda.models.tam.settings import TopicSettings
from scaleda.ops.base import Values
from scaleda.ops.module import as_tensors, copy_weights
from scaleda.text.vocabulary import Vocabulary


@dataclass(frozen=True)
class Documents:
    """G groups as two bags of the topic model's words."""

    keys: Values
    seen: BagsOfWords  # from which their topics are inferred
    scored: BagsOfWords  # whose likelihood is taken


class GSM(TopicModel):
    """A variational autoencoder of bags of words, whose latent vector gives a mix of topics."""

    ON_HOST = ("places",)
    settings: TopicSettings

    def __init__(self, settings: TopicSettings, stats: DatasetStats) -> None:
        super().__init__(settings, stats)
        self.topics = tuple(f"t{number}" for number in range(settings.topics))
        words = min(settings.topic_words, stats.vocabulary_size - stats.stop_words)
        self.places = np.full(stats.vocabulary_size, UNKNOWN, np.int32)  # among those words
        self.idf: Values = np.ones(words, np.float32)
        self.encoder, self.decoder = InferenceNetwork(settings, words), Decoder(settings, words)

    def initialise(self, sample: Batch, vocabulary: Vocabulary | None, seed: int) -> None:
        assert vocabulary is not None
        count = len(self.idf)
        ids = np.flatnonzero(~vocabulary.is_stop)[:count]
        self.places[ids], self.idf = np.arange(count), vocabulary.idf[ids]
        bags = BagsOfWords.of(self._topic_words(sample.group_words))
        counts, tfidf = (bags.matrix(v, count) for v in (bags.counts, bags.tfidf(self.idf)))
        earlier = (
            None if sample.parent_topics is None else sample.parent_topics[sample.offsets[:-1]]
        )
        self.decoder.initialise(initial_topics(counts, tfidf, earlier, len(self.topics), seed))

    def inherit(self, old: Self, maps: IdMaps) -> None:
        theirs, axes = as_tensors(old.state_dict()), self._axes(old, maps)
        for name, weight in as_tensors(self.state_dict()).items():
            if name in theirs.keys() - {"places", "idf"}:  # which follow from the new vocabulary
                copy_weights(weight, theirs[name], *axes.get(name, ()))

    def _axes(self, old: Self, maps: IdMaps) -> dict[str, tuple[Array, ...]]:
        """For the weights whose first axis runs over words or classes, their old positions."""
        places = np.append(old.places, UNKNOWN)[maps.words[self.places >= 0]]
        return {"encoder.words": (places,), "decoder.word_vectors": (places,)}

    def prepare(self, batch: Batch, seed: int | None) -> Any:
        words, keys = self._topic_words(batch.group_words), batch.group_keys
        if seed is None:
            return _halves(keys, words)
        shares = random_shares(keys, self.settings.topic_word_dropout, seed + 5)
        seen = delete_words(words, keys, shares, seed + 6)
        return Documents(keys, BagsOfWords.of(seen), BagsOfWords.of(words))

    def loss(self, batch: Any, context: StepContext) -> Tensor:
        return self._sample_topics(batch, context)[1]

    def validation_sums(self, batch: Any) -> dict[str, Tensor]:
        return {"completion": self._completion(batch)}

    def validation_metrics(self, totals: dict[str, Tensor]) -> dict[str, float]:
        total, count = totals["completion"].tolist()
        score = total / max(1, count)
        return {"completion_perplexity": float(np.exp(-score)), "score": score}

    def infer(self, batch: Batch, items: bool) -> Inference:
        return self._answer(batch, self._to_read(batch), items)

    def infer_streaming(self, pieces: Pieces) -> Callable[[Batch], Inference]:
        group = self._to_read_whole(pieces)
        return lambda piece: self._answer(piece, group, True)

    def word_likelihoods(self, batch: Batch) -> dict[str, Array]:
        def sums(whole: Any, halves: Documents, lengths: Tensor) -> dict[str, Tensor]:
            each = self.decoder.log_likelihoods(self.ops, self._posterior_mean(whole), whole)
            by_word = torch.stack([(each / lengths.clamp(min=1)).sum(), (lengths > 0).sum()])
            return {
                "perplexity": by_word.double(),
                "completion_perplexity": self._completion(halves),
            }

        words = self._topic_words(batch.group_words)
        inputs = BagsOfWords.of(words), _halves(batch.group_keys, words), words.lengths
        return dict(self.compute(sums, *inputs))

    def _to_read(self, batch: Batch) -> Any:
        """What `_infer_groups` needs of a batch."""
        return BagsOfWords.of(self._topic_words(batch.group_words))

    def _to_read_whole(self, pieces: Pieces) -> Any:
        """`_to_read` of one large group."""
        counts = np.zeros(len(self.idf), np.float32)
        for piece in pieces():
            counts += np.bincount(self._topic_words(piece.words).values, minlength=len(counts))
        ids = np.flatnonzero(counts)
        return BagsOfWords(np.array([0, len(ids)]), ids, counts[ids])

    def _infer_groups(self, groups: Any) -> tuple[Tensor, Tensor | None]:
        """(G, K) the groups' shares of the topics, and the predictions of any labels."""
        return self._posterior_mean(groups), None

    def _answer(self, batch: Batch, groups: Any, items: bool) -> Inference:
        def answer(groups: Any, words: tuple[Any, ...]) -> tuple[Tensor | None, ...]:
            t, labels = self._infer_groups(groups)
            return t, labels, self._items(t, *words) if words else None

        bags = BagsOfWords.of(batch.words) if items else None
        words = (batch.groups, bags, self.places[bags.ids]) if bags else ()
        shares, labels, by_item = self.compute(answer, groups, words)
        return Inference(shares, labels, by_item, bags if self.stats.words_are_items else None)

    def _items(self, t: Tensor, groups: Tensor, bags: Any, places: Tensor) -> Tensor:
        """(N, K) each item's topics, given each row's group and each entry's place in beta."""
        ops, is_own = self.ops, places != UNKNOWN
        t, beta = ops.take(t, groups), ops.take(self.decoder.beta(), places.clamp(min=0))
        # p(z | word, t). A word outside the topic model's vocabulary has its group's shares.
        joint = ops.take(t, ops.owners(bags.offsets, len(places))) * (beta + 1e-30).where(
            is_own[:, None], 1
        )
        words = joint / joint.sum(1, keepdim=True)
        if self.stats.words_are_items:
            return words
        texts = 1e-6 * t + ops.segment_sum(words, bags.offsets, bags.counts * is_own)
        return functional.normalize(texts, 1)

    def _topic_words(self, words: Ragged) -> Ragged:
        """The words of the topic model's vocabulary, by their places in it."""
        places = self.places[words.values]
        return Ragged(words.offsets, places).filter(places >= 0)

    def _posterior_mean(self, bags: BagsOfWords) -> Tensor:
        return self.decoder.shares(self.encoder(self.ops, bags, self.idf)[0])

    def _sample_topics(self, documents: Documents, context: StepContext) -> tuple[Tensor, Tensor]:
        """One sample of t, and minus the topic model's terms of equation 9 for each document."""
        ops, settings, noise = self.ops, self.settings, self.ops.noise(context.seed)
        dropout = partial(noise.dropout, keys=documents.keys, share=settings.topic_dropout, layer=1)
        mu, log_variance = self.encoder(
            ops, documents.seen, self.idf, dropout, context.all_reduce_sum
        )
        epsilon = noise.normal(documents.keys, settings.topics, 7)
        t = self.decoder.shares(mu + (log_variance / 2).exp() * epsilon)
        divergence = (mu.square() + log_variance.exp() - 1 - log_variance).sum(1) / 2
        fit = self.decoder.log_likelihoods(ops, t, documents.scored)
        return t, weighted_mean(
            settings.kl_weight * divergence - fit, torch.ones_like(fit), context
        )

    def _completion(self, halves: Documents) -> Tensor:
        """The log likelihood of the scored words given the seen ones, and their number."""
        each = self.decoder.log_likelihoods(
            self.ops, self._posterior_mean(halves.seen), halves.scored
        )
        counts: Any = halves.scored.counts
        return torch.stack([each.double().sum(), counts.double().sum()])


def _halves(keys: Array, words: Ragged) -> Documents:
    """Documents of which every second word is scored, given the others."""
    is_scored = words.positions % 2 == 1
    return Documents(
        keys, *(BagsOfWords.of(words.filter(half)) for half in (~is_scored, is_scored))
    )


SPEC = ModelSpec(Settings=TopicSettings, build=GSM, defaults=gsm_defaults, tasks=())
