"""The frozen form of logistic LDA, against the PyTorch module that has the same weights."""

import numpy as np
import pytest

import scaleda
from scaleda.inference.in_memory import GroupedRows
from scaleda.ops.ranking import Ranking
from scaleda.ops.sums import weighted_sums
from tests.corpora import CORPORA, REVIEWS, pins, tweets
from tests.support import assert_same_scores


def with_captions(**sizes):
    rows = pins(**sizes)
    return rows.append_column(
        "text", [[f"a {topic} pin" for topic in rows["own_topic"].to_pylist()]]
    )


FORMS = CORPORA | {
    "reviews": REVIEWS,
    "captions": (with_captions, {"text": "text", "vector": "vector", "group": "author"}),
}


@pytest.mark.parametrize(
    ("corpus", "label", "settings"),
    [
        ("tweets", "topic", {}),
        ("tweets", "topic", {"hidden": [8, 6], "word_dimensions": 3, "weighting": "counts"}),
        ("tweets", "topic", {"ngrams": True, "other": True}),
        ("tweets", "topic", {"ngrams": True, "pooling": True}),
        ("tweets", None, {"topics": 5, "hidden": [8]}),
        ("documents", "topic", {"items": "words", "hidden": [8], "word_dimensions": 8}),
        ("documents", "topic", {"items": "rows", "word_dimensions": 8}),
        ("documents", None, {"topics": 4}),
        ("pins", "topic", {}),
        ("captions", "topic", {"word_dimensions": 8}),
        ("reviews", "tags", {}),
        ("reviews", "rating", {}),
    ],
    ids=str,
)
def test_both_forms_give_the_same_answers(corpus, label, settings):
    make, columns = FORMS[corpus]
    model = scaleda.LogisticLDA(epochs=2, **settings).fit(make(), **columns, label=label)._model
    grouped = GroupedRows.of_table(model, make(seed=1), {})
    batch = model.featuriser.whole(grouped.rows, grouped.offsets)
    assert model.scorer.IS_FROZEN
    frozen, module = (form.infer(batch, True) for form in (model.scorer, model.weights.module))
    assert np.ptp(module.items, axis=0).max() > 0.01
    for name in ("shares", "items", "labels")[: 3 if label else 2]:
        np.testing.assert_allclose(getattr(frozen, name), getattr(module, name), 1e-5, 1e-5)


@pytest.mark.parametrize("width", [1, 3, 4, 15, 16, 63, 64, 77, 300])
def test_weighted_sums_of_any_width_are_a_matrix_product(width):
    random = np.random.default_rng(0)
    first, table = (random.random((rows, width), np.float32) for rows in (3, 9))
    ids, weights = np.array([8, 0, 2, 3, 8]), random.random(5, np.float32)
    rows = weights[:, None] * np.vstack([first, table[3:]])[ids]
    expected = [rows[:4].sum(0), np.zeros(width), rows[4]]
    actual = weighted_sums(np.array([0, 4, 4, 5]), ids, weights, first, table)
    np.testing.assert_allclose(actual, expected, 1e-6)


@pytest.mark.parametrize("top", [1, 3, 40, None])
def test_a_ranking_is_a_stable_sort(top):
    values = np.random.default_rng(0).integers(0, 9, (20, 50)).astype(np.float32) / 8
    order = np.argsort(-values, 1, kind="stable")[:, :top]
    ranking = Ranking.of(values, top)
    np.testing.assert_array_equal(ranking.indices, order)
    np.testing.assert_array_equal(ranking.values, np.take_along_axis(values, order, 1))


def test_a_large_table_is_scored_on_several_threads_as_on_one(tweet_model, monkeypatch):
    expected = tweet_model.assign(rows := tweets(seed=1))
    monkeypatch.setattr("scaleda.threads.thread_count", lambda: 3)
    monkeypatch.setattr("scaleda.inference.in_memory._BLOCK_BYTES", 3000)
    assert_same_scores(tweet_model.assign(rows).items, expected.items)
