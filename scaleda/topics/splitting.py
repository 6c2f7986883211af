"""Splitting a topic in two, from a sample of its rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import scipy.sparse
import scipy.special
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression
from sklearn.utils.extmath import randomized_svd

from scaleda.arrays.bags import BagsOfWords
from scaleda.arrays.dense import Array, one_hot, unit_rows
from scaleda.artifact.row_sample import RowSample
from scaleda.artifact.saved_model import SavedModel
from scaleda.artifact.topic import Example, Topic
from scaleda.batching.batch import Batch
from scaleda.errors import ScaledaError
from scaleda.inputs.text import KIND as TEXT
from scaleda.models.edited.edits import Gate, Split, tfidf
from scaleda.records import fingerprint
from scaleda.topics.describe import plain_name
from scaleda.topics.editing import check_discovered, with_edit
from scaleda.topics.lineage import free_numbers
from scaleda.topics.phrases import phrase_names
from scaleda.topics.top_words import top_words
from scaleda.topics.typical import typical_count

_LEAST_ROWS = 6
_GIVE_ROWS = "Give rows with --input FILE, or in Python with table=."
_DIMENSIONS = 5  # in which texts are clustered
_CONFIDENCE = 30.0  # scikit-learn's C, for features of length 1


def split_topics(
    model: SavedModel, ids: Sequence[str], next_topic: int, sample: RowSample | None
) -> SavedModel:
    """The model with two new topics for each of these, numbered from `next_topic` on."""
    check_discovered(model, [model.position(topic) for topic in ids], "split")
    if not sample:
        raise ScaledaError(f"There are no rows at hand by which to split a topic. {_GIVE_ROWS}")
    numbers = free_numbers(next_topic, model.scorer.topics[: model.scorer.named])
    for topic in dict.fromkeys(ids):
        edit = _find_split(model, topic, sample)
        sample = _divided(model, edit, sample)
        kept = _divided(model, edit, model.sample) if model.sample else None
        parts = _parts(model, edit, sample, [next(numbers), next(numbers)])
        model = with_edit(model, edit, [*(model.topics[k] for k in edit.kept), *parts], kept)
        if model.centres is not None:
            members = one_hot(sample.topics, edit.after)[:, -2:].T * sample.weights
            model.centres[-2:] = members @ sample.vectors / members.sum(1)[:, None]
    return replace(model, manifest=model.manifest.model_copy(update={"next_topic": next(numbers)}))


def _find_split(model: SavedModel, topic: str, sample: RowSample) -> Split:
    """The edit that divides a topic, with its larger part first."""
    position = model.position(topic)
    own = sample.take(np.flatnonzero(sample.topics == position))
    if len(own) < _LEAST_ROWS:
        raise ScaledaError(
            f"{topic} has {len(own)} rows at hand, which is too few to split it. {_GIVE_ROWS}"
        )
    batch = own.batch(model.featuriser)
    gate = _fit_gate(model, batch, own.weights, topic)
    second = np.average(scipy.special.expit(gate.logits(batch)), weights=own.weights)
    shares = 1 - second, second
    return Split(before=len(model.topics), removed=(position,), gate=gate, shares=shares)


def _divided(model: SavedModel, edit: Split, sample: RowSample) -> RowSample:
    """The sample with its topics as they are after the split."""
    topics, own = (
        edit.kept.searchsorted(sample.topics),
        np.flatnonzero(sample.topics == edit.removed[0]),
    )
    if len(own):
        logits = edit.gate.logits(sample.take(own).batch(model.featuriser))
        topics[own] = len(edit.kept) + (logits > 0)
    return replace(sample, topics=topics)


def _fit_gate(model: SavedModel, batch: Batch, weights: Array, topic: str) -> Gate:
    """Cluster the rows in two, and learn to tell the clusters apart."""
    words, idf = np.zeros(0, np.int32), np.zeros(0, np.float32)
    if vocabulary := model.vocabulary:
        words = np.unique(batch.words.values)
        words = words[~vocabulary.is_stop[words]]
        idf = vocabulary.idf[words]
    texts, centre = tfidf(batch, words, idf), batch.vectors.mean(0)
    scale = max(np.linalg.norm(batch.vectors - centre) / np.sqrt(len(weights)), 1e-9)
    vectors = (batch.vectors - centre) / scale
    features = scipy.sparse.hstack([texts, vectors], "csr")
    parts = _bisect(vectors if vectors.any() else _spectral_points(texts), weights)
    if parts.any():
        fit = LogisticRegression(C=_CONFIDENCE, max_iter=1000).fit(features, parts)
        parts = fit.predict(features)
    if len(set(parts)) < 2:
        raise ScaledaError(f"The rows of {topic} are too alike to be split.")
    sign = -1 if np.average(parts, weights=weights) > 0.5 else 1
    of_words, of_vectors = np.split(sign * fit.coef_[0], [len(words)])
    return Gate(
        words=words.tolist(),
        idf=idf.tolist(),
        word_weights=of_words.tolist(),
        vector_weights=(of_vectors / scale).tolist(),
        bias=sign * fit.intercept_[0] - of_vectors @ centre / scale,
    )


def _bisect(points: Array, weights: Array) -> Array:
    """(N,) 0 or 1, by k-means. All are 0 if the points do not differ."""
    if np.ptp(points, axis=0).max(initial=0) < 1e-4:
        return np.zeros(len(points), int)
    return np.asarray(KMeans(2, n_init=10, random_state=0).fit_predict(points, None, weights))


def _spectral_points(texts: scipy.sparse.csr_array) -> Array:
    """The texts' regularised spectral embedding (Qin and Rohe, 2013), at length 1.

    Without its scaling, the texts that share one common word would make a part by themselves.
    """
    shared = texts[:, texts.sign().sum(0) > 1]
    if not shared.shape[1]:
        return np.zeros(shared.shape)
    of_words, of_rows = (
        scipy.sparse.diags_array((degrees + degrees.mean()) ** -0.5)
        for degrees in (shared.sum(0), shared.sum(1))
    )
    rank = min(_DIMENSIONS, *shared.shape)
    left, values, _ = randomized_svd(of_rows @ shared @ of_words, rank, n_iter=20, random_state=0)
    return unit_rows(left * values)


def _parts(model: SavedModel, edit: Split, sample: RowSample, numbers: list[int]) -> list[Topic]:
    """The two new topics. Each is described against the other as much as against all the rest."""
    whole, is_own = model.topics[edit.removed[0]], sample.topics >= len(edit.kept)
    sides = np.where(is_own, sample.topics - len(edit.kept), 2)
    weights = sample.weights / np.bincount(is_own, sample.weights)[is_own.astype(int)]
    sample = replace(sample, topics=sides, weights=weights / weights.min())
    batch, names = sample.batch(model.featuriser), phrase_names(sample, model.stop_words)
    words: list[tuple[str, ...]] = [(), ()]
    features = scipy.sparse.csr_array(unit_rows(batch.vectors))
    if vocabulary := model.vocabulary:
        bags, members = BagsOfWords.of(batch.words), one_hot(sides, 3) * sample.weights[:, None]
        words = top_words(bags.matrix(bags.counts, len(vocabulary)).T @ members, vocabulary)
        features = scipy.sparse.hstack(
            [bags.matrix(bags.tfidf(vocabulary.idf), len(vocabulary)), features], "csr"
        )
    parts, lineage = [], fingerprint(whole.key, edit)
    for side, (number, share) in enumerate(zip(numbers, edit.shares, strict=True)):
        own = np.flatnonzero(sides == side)
        nearest = own[np.argsort(-(features[own] @ features[own].mean(0)), kind="stable")]
        typical = tuple(
            Example(id=sample.rows["item_id"][row].as_py(), **TEXT.preview(sample.rows, row))
            for row in nearest[: typical_count(model)]
        )
        parts.append(
            Topic(
                topic=f"t{number}",
                name=names.get(side) or plain_name(model, words[side], typical) or f"t{number}",
                size=whole.size * share,
                words=words[side],
                typical=typical,
                lineage=lineage,
                sources={key: s * share for key, s in (whole.sources | {whole.key: 1}).items()},
            )
        )
    return parts
