"""The column `novelty`, which every model gives."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import scaleda
from tests.corpora import CORPORA, documents, tweets
from tests.support import ROOT


@pytest.mark.parametrize(
    ("model", "corpus", "label"),
    [
        *((scaleda.LogisticLDA(folds=0), corpus, "topic") for corpus in CORPORA),
        (scaleda.LogisticLDA(3), "tweets", None),
        (scaleda.LDA(3), "documents", None),
        (scaleda.TAM(3, epochs=2, folds=0, word_dimensions=8, gru_size=4), "documents", "topic"),
    ],
    ids=str,
)
def test_a_subject_that_training_never_saw_is_novel(model, corpus, label):
    make, columns = CORPORA[corpus]
    known, new = make(240).to_pandas(), make(240, seed=1).to_pandas()
    own = "own_topic" if "own_topic" in new else "topic"
    model.fit(known[(known[own] != "space") & (known.topic != "space")], **columns, label=label)
    scores = model.assign(new)
    novelty = (scores.items if "group" in columns else scores.groups).novelty
    assert novelty.between(0, 1).all()
    assert roc_auc_score(new[own] == "space", novelty) > 0.95
    assert (novelty[new[own] != "space"] > 0.5).mean() < 0.15
    assert (novelty[new[own] == "space"] > 0.5).mean() > 0.6


def test_a_groups_novelty_is_the_mean_of_its_items_that_have_evidence(tweet_model):
    rows = {"author": ["a", "a", "a", "b"], "text": ["orbit comet", "oven zzz yyy", "", ""]}
    scores = tweet_model.assign(rows)
    items, groups = (table["novelty"].to_numpy() for table in (scores.items, scores.groups))
    assert items[0] < 0.5 < items[1]
    np.testing.assert_allclose(groups, [items[:2].mean(), items[3]], atol=1e-5)


def test_a_saved_model_gives_the_same_novelty(tweet_model, tweet_model_folder):
    first, second = (
        m.assign(tweets(8)).items for m in (tweet_model, scaleda.load(tweet_model_folder))
    )
    assert first["novelty"].equals(second["novelty"])


def test_a_model_of_format_1_gives_its_doubt():
    items = scaleda.load(ROOT / "tests/stored/v1/models/texts").assign(tweets(8)).items
    best = [topics[0]["share"] for topics in items["topics"].to_pylist()]
    np.testing.assert_allclose(items["novelty"], 1 - np.array(best), atol=1e-6)


def test_a_kept_column_of_that_name_keeps_it():
    rows = documents().to_pandas().assign(novelty="own")
    model = scaleda.LogisticLDA().fit(rows, text="text", label="topic")
    groups = model.assign(rows, keep=["novelty"]).groups
    assert set(groups.novelty) == {"own"}
    assert list(groups.model_novelty) == list(model.assign(rows).groups.novelty)
