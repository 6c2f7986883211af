"""Discovery finds subjects, at their own sizes, whoever writes about them."""

import logging

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.metrics import normalized_mutual_info_score as nmi

import scaleda
from scaleda.artifact.topic import Topic
from scaleda.discovery.graph import Graph
from scaleda.discovery.points import Points
from scaleda.discovery.search import find_clusters
from scaleda.discovery.structure import agreement
from scaleda.errors import ScaledaError
from scaleda.estimators.base import saved_model
from scaleda.topics.health import health_warnings
from tests import corpora

UNEVEN = 0.6, 0.25, 0.1, 0.05


def posts(shares=(0.25,) * 4, rows=1200, authors=24, purity=0.0, voice=0):
    """Each subject has 40 words. An author adds `voice` words that nobody else uses."""
    random = np.random.default_rng(0)
    writers = np.arange(rows) % authors
    own = np.searchsorted(np.cumsum(shares), (writers + 0.5) / authors)
    drawn = random.choice(len(shares), rows, p=shares)
    subjects = np.where(random.random(rows) < purity, own, drawn)
    texts = [
        " ".join(
            [f"subject{subject}word{n}" for n in random.integers(40, size=6)]
            + [f"common{n}" for n in random.integers(100, size=3)]
            + [f"author{writer}word{n}" for n in random.integers(8, size=voice)]
        )
        for subject, writer in zip(subjects, writers, strict=True)
    ]
    vectors = 5 * np.eye(len(shares), 16)[subjects] + random.normal(size=(rows, 16))
    return pd.DataFrame(
        {"text": texts, "vector": list(vectors), "author": writers, "subject": subjects}
    )


def test_topics_are_subjects_where_each_author_has_a_strong_voice_and_writes_on_everything():
    table = posts(voice=8)
    model = scaleda.LogisticLDA(topics=4).fit(table, text="text", group="author")
    assert nmi(table.subject, model.predict(table)) > 0.95


@pytest.mark.parametrize(("given", "items"), [({}, 16 * 40), ({"batch_items": 50}, 50)])
def test_a_step_has_enough_items_to_balance_many_topics_unless_the_user_sets_it(given, items):
    model = scaleda.LogisticLDA(topics=40, epochs=1, **given).fit(posts(), vector="vector")
    assert saved_model(model).manifest.settings["batch_items"] == items


def test_groups_that_keep_to_a_subject_settle_an_item_that_says_nothing_of_it():
    table = posts(authors=120, purity=0.9)
    model = scaleda.LogisticLDA(topics=4).fit(table, text="text", group="author")
    vague = table.assign(text=table.text.mask(table.index < 120, "common1 common2"))
    assert nmi(table.author[:120] // 30, model.predict(vague)[:120]) > 0.9


@pytest.mark.parametrize(
    ("columns", "purity"),
    [
        ({"text": "text"}, 0),
        ({"vector": "vector"}, 0),
        ({"text": "text", "group": "author"}, 0),
        ({"text": "text", "group": "author"}, 0.8),
        ({"vector": "vector", "group": "author"}, 0.8),
    ],
)
def test_found_sizes_follow_uneven_subjects(columns, purity):
    table = posts(UNEVEN, authors=200, purity=purity)
    model = scaleda.LogisticLDA(topics=4).fit(table, **columns)
    found = pd.Series(model.predict(table)).value_counts(normalize=True)
    assert found.tolist() == pytest.approx(UNEVEN, abs=0.04)
    stated = sorted((topic["size"] for topic in model.topics_), reverse=True)
    assert stated == pytest.approx(UNEVEN, abs=0.06)


@pytest.mark.parametrize("subjects", [3, 12])
def test_topics_auto_finds_the_number_and_says_how(subjects, caplog):
    table = posts((1 / subjects,) * subjects)
    with caplog.at_level(logging.INFO, "scaleda"):
        model = scaleda.LogisticLDA(topics="auto", epochs=1, folds=0).fit(table, text="text")
    assert subjects <= len(model.topics_) <= 2 * subjects
    assert f"Chose topics={len(model.topics_)}" in caplog.text


@pytest.mark.parametrize("setting", [{"topics": "auto"}, {"clustering": "items"}])
def test_settings_of_discovery_are_refused_with_labels(setting):
    with pytest.raises(ScaledaError, match=r"no labels.* or seed words"):
        scaleda.LogisticLDA(**setting).fit(corpora.documents(), text="text", label="topic")


def points_of(table):
    vectors = np.stack(table.vector).astype(np.float32)
    nothing = scipy.sparse.csr_array((len(table), 0), dtype=np.float32)
    return Points(nothing, vectors - vectors.mean(0), np.zeros(0))


def test_an_earlier_models_topics_are_kept_and_an_empty_one_is_filled():
    table = posts()
    merged = np.minimum(table.subject.to_numpy(), 2)
    assert (find_clusters(points_of(table), 3, merged, seed=0) == merged).all()
    assert nmi(table.subject, find_clusters(points_of(table), 4, merged, seed=0)) > 0.9


def test_the_lowest_cut_of_a_cluster_is_the_link_between_its_two_cliques():
    weights = np.kron(np.eye(3), np.ones((4, 4))) - np.eye(12)
    weights[3, 4] = weights[4, 3] = 1
    graph, clusters = Graph(scipy.sparse.csr_array(weights)), np.repeat([0, 0, 1], 4)
    cuts, sides = graph.bisect(clusters, 2, least=0.2, seed=0)
    assert cuts.tolist() == pytest.approx([2 / 13, np.inf])
    assert nmi(sides[:8], np.repeat([0, 1], 4)) == pytest.approx(1)


def test_agreement_runs_from_chance_to_always():
    random = np.random.default_rng(0)
    by_chance = random.multinomial(20, [0.7, 0.2, 0.1], size=2000)
    assert agreement(scipy.sparse.csr_array(by_chance)) < 0.01
    assert agreement(scipy.sparse.csr_array(5 * np.eye(3))) == pytest.approx(1)


@pytest.mark.parametrize("rows", [2, 3, 12])
def test_a_handful_of_rows_with_no_word_in_common_still_gives_a_model(rows):
    table = pd.DataFrame({"text": [f"word{n} term{n}" for n in range(rows)], "by": range(rows)})
    for columns in ({}, {"group": "by"}):
        model = scaleda.LogisticLDA(topics=2, epochs=1, folds=0).fit(table, text="text", **columns)
        assert np.isfinite(model.transform(table)).all()


def test_topics_that_are_authors_draw_a_warning_and_subjects_do_not(caplog):
    table = posts(rows=400, authors=4, purity=1)
    scaleda.LogisticLDA(topics=4, epochs=1, folds=0).fit(table, vector="vector", group="author")
    assert "4 of 4 topics come from only one or two groups" in caplog.text
    caplog.clear()
    table = posts(rows=400, authors=4)
    scaleda.LogisticLDA(topics=4, epochs=1, folds=0).fit(table, vector="vector", group="author")
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]


def test_a_giant_topic_draws_a_warning_that_does_not_advise_fewer_topics():
    topics = [
        Topic(topic=f"t{k}", name="", size=0.9 if not k else 0.01, lineage="x") for k in range(11)
    ]
    (warning,) = health_warnings(topics, copies=0)
    assert "probably degenerate" in warning
    assert "fewer topics" not in warning
    assert not health_warnings(topics, copies=0.85)


def test_the_subjects_of_a_single_author_are_found():
    rows = posts(rows=400, authors=1)
    model = scaleda.LogisticLDA(4).fit(rows, text="text", group="author")
    assert nmi(rows.subject, model.assign(rows).items.topic) > 0.9
