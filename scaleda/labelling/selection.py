"""The rows most worth labelling: those that stand for many others of which a model is unsure."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse

from scaleda.arrays.dense import Array, to_mask, unit_rows
from scaleda.arrays.ragged import sums
from scaleda.artifact.saved_model import SavedModel
from scaleda.batching.batch import Batch
from scaleda.batching.source import DataSource
from scaleda.copies.signatures import content_hashes
from scaleda.dataset.label_files import SUGGESTED_LABEL
from scaleda.dataset.random_labels import RANDOM_SHARE, draw_places
from scaleda.dataset.splits import EVERYTHING
from scaleda.dataset.validation import IS_SEEN, copy_counts
from scaleda.discovery.graph import Graph
from scaleda.discovery.points import Points
from scaleda.encoders.vectors import standardised_vectors
from scaleda.errors import ScaledaError
from scaleda.inference.options import ScoreOptions
from scaleda.inference.predictor import Predictor
from scaleda.inference.sources import SampleSource
from scaleda.labelling.worksheet import Worksheet, shown_rows
from scaleda.models.scorer import Inference
from scaleda.ops.cpu.ranking import Ranking
from scaleda.tasks.calibration import Level

_MOST_POINTS, _MOST_WORDS, _MOST_NUMBERS = 30_000, 8_000_000, 30_000_000
_NEIGHBOURS = 40
_LEAST_DOUBT = 0.01
# With no labels the picks cover the data. The more a model has learned, the more its doubt counts.
# A model of words gains more from words that are new to it, so there doubt counts for less.
_LABELS_PER_TOPIC, _POWERS, _WORD_POWERS = (0, 3), (0.3, 5.0), (0.3, 1.5)
_GUESSES = SUGGESTED_LABEL, "second_guess", "third_guess"
_Columns = dict[str, Any]
Guessed = Iterable[tuple[pa.Table, Batch, _Columns]]


def choose_rows(model: SavedModel, source: DataSource, level: Level, count: int) -> Worksheet:
    """At most `count` unlabelled groups or items, from a sample of the data, the best first.

    Every second one is drawn at random, so that training has fair labels to judge the model by.
    """
    scored = Predictor(model, ScoreOptions(top=1)).score(SampleSource(source))
    guessed = ((rows, batch, _guesses(model, found, level)) for rows, batch, found, _ in scored)
    stats = model.manifest.stats
    learned = max(stats.labelled_groups, stats.labelled_items) / len(model.topics)
    named = stats.classes or [topic.name for topic in model.topics]
    sheet = _choose(guessed, source, level, count, learned)
    return replace(sheet, choices=list(named) if model.task.HAS_CONFIDENCE else [])


def choose_varied_rows(source: DataSource, level: Level, count: int) -> Worksheet:
    """As `choose_rows`, but with no model, and so with equal doubt about every row."""

    def without_guesses(batch: Batch) -> _Columns:
        size = len(batch) if level == "groups" else len(batch.keys)
        return {"doubt": np.ones(size), SUGGESTED_LABEL: pa.nulls(size, pa.string())}

    batches = source.batches(EVERYTHING)
    return _choose(((r, b, without_guesses(b)) for r, b in batches), source, level, count, 0)


def _choose(
    guessed: Guessed, source: DataSource, level: Level, count: int, labels_per_topic: float
) -> Worksheet:
    shown, batch, answers = _sample(guessed, level, count)
    is_labelled, doubts = answers["is_labelled"].to_numpy(), answers["doubt"].to_numpy()
    vectors = unit_rows(standardised_vectors(batch, source.featuriser.stats))
    points = Points.of(batch, source.featuriser.vocabulary, vectors)
    points = points if len(points) == len(shown) else points.pooled(batch.groups)
    is_open = ~is_labelled & answers["has_evidence"].to_numpy()
    if not is_open.any():
        raise ScaledaError(f"None of the {level} is left to label.")
    ranks = np.searchsorted(np.sort(doubts[is_open]), doubts, "right") / is_open.sum()
    cover, powers = (_cover, _POWERS) if vectors.size else (_cover_words, _WORD_POWERS)
    power = np.interp(labels_per_topic, _LABELS_PER_TOPIC, powers)
    chosen = np.zeros(min(count, is_open.sum()), int)
    is_drawn = np.diff(np.floor(np.arange(len(chosen) + 1) * RANDOM_SHARE)) > 0
    drawn = np.lexsort((answers["place"].to_numpy(), ~is_open))[: is_drawn.sum()]
    is_taken = np.bincount(drawn, minlength=len(points)) > 0
    weights = (_LEAST_DOUBT + ranks**power) * (is_open & ~is_taken)
    chosen[is_drawn] = drawn
    chosen[~is_drawn] = cover(points, weights, is_labelled | is_taken, (~is_drawn).sum())
    guesses = {n: answers[n].take(chosen) for n in _GUESSES if n in answers.column_names}
    blank = {"label": pa.nulls(len(chosen), pa.string())}
    return Worksheet.of(shown.take(chosen), blank | guesses, source.dataset.manifest.types, [])


def _cover(points: Points, weights: Array, is_labelled: Array, count: int) -> Array:
    """Greedy facility location: each pick adds most to the weighted similarity of all points to
    their nearest labelled one.
    """
    graph = Graph.of(points, min(_NEIGHBOURS, len(points) - 1))
    links = scipy.sparse.csr_array(graph.weights + scipy.sparse.eye_array(len(points)))
    covered = (links * is_labelled).max(1).toarray()
    chosen, is_open = [], weights > 0

    def gains(rows: Array) -> Array:
        near = links[rows]
        near.data = (near.data - covered[near.indices]).clip(0)
        return np.where(is_open[rows], near @ weights, -1)

    gain = gains(np.arange(len(points)))
    for _ in range(count):
        chosen.append(best := gain.argmax())
        near, is_open[best] = links[[best]], False
        covered[near.indices] = np.maximum(covered[near.indices], near.data)
        touched = np.unique(links[near.indices].indices)
        gain[touched] = gains(touched)
    return np.array(chosen)


def _cover_words(points: Points, weights: Array, is_labelled: Array, count: int) -> Array:
    """Each pick has much weight, and holds words that many points of much weight have.

    A word is worth half as much with each label that holds it.
    """
    words, chosen, is_open = points.words, [], weights > 0
    worth = (words * words).T @ weights * 0.5 ** ((words > 0).T @ is_labelled.astype(float))
    for _ in range(count):
        chosen.append(best := np.where(is_open, words @ worth * weights, -1).argmax())
        worth[words[[best]].indices] /= 2
        is_open[best] = False
    return np.array(chosen)


def _sample(guessed: Guessed, level: Level, count: int) -> tuple[pa.Table, Batch, pa.Table]:
    """Some rows as a worksheet shows them, as a batch, and with their facts and guesses."""
    parts, size = [], np.zeros(3)
    for rows, batch, guesses in guessed:
        if level == "groups" and batch.continues:  # its first piece stands for a very large group
            continue
        answers = pa.table(_facts(rows, batch, level) | guesses)
        inputs = {name: v for name, v in batch.inputs.items() if name != "terms"}
        parts.append((shown_rows(rows, batch, level), replace(batch, inputs=inputs), answers))
        size += len(answers), len(batch.words.values), batch.vectors.size
        if size[0] >= count and (size >= (_MOST_POINTS, _MOST_WORDS, _MOST_NUMBERS)).any():
            break
    shown, batches, answered = zip(*parts, strict=True)
    joined = Batch.join(list(batches))
    return pa.concat_tables(shown), joined, pa.concat_tables(answered)


def _facts(rows: pa.Table, batch: Batch, level: Level) -> _Columns:
    """For each group or item: whether it may be chosen, and its place in the random draw."""
    is_labelled = to_mask(rows["label" if level == "groups" else "item_label"].is_valid())
    offsets, ids = batch.offsets, rows["key"].to_numpy().view(np.uint64)[batch.offsets[:-1]]
    if level == "items":
        offsets, ids = np.arange(len(rows) + 1), content_hashes(rows)
    return {
        "is_labelled": sums(is_labelled | to_mask(rows[IS_SEEN]), offsets) > np.diff(offsets) / 2,
        "has_evidence": sums(batch.weights * copy_counts(rows), offsets) > 0,
        "place": draw_places(ids),
    }


def _guesses(model: SavedModel, inference: Inference, level: Level) -> _Columns:
    """For each group or item: the model's guesses, and its doubt."""
    if level == "groups" and model.manifest.stats.task in ("multilabel", "regression"):
        assert inference.labels is not None
        predictions = inference.labels
        found = model.task.decode(predictions, model.classes, model.manifest.calibration, 1)
        doubt = 1 - pa.array(found["confidence"]).fill_null(0).to_numpy()
        return {"doubt": doubt, SUGGESTED_LABEL: found["label"]}
    names = pa.array([t.name if t.lineage else t.topic for t in model.topics])
    probabilities = inference.of_rows if level == "items" else inference.shares
    if level == "groups" and inference.labels is not None:
        names, probabilities = pa.array(model.manifest.stats.classes), inference.labels
    best = Ranking.of(probabilities, len(_GUESSES))
    guesses = dict(zip(_GUESSES, map(names.take, best.indices.T), strict=False))
    doubt = best.values[:, 1:2].sum(1) / best.values[:, 0].clip(1e-30)
    return {"doubt": doubt} | guesses
