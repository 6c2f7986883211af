import json

import pyarrow as pa
import pyarrow.compute as pc
import pytest
import torch

import scaleda
from scaleda.estimators.base import saved_model
from scaleda.ops.module import as_tensors
from tests.corpora import CORPORA, TOPICS, documents, reviews, tweets
from tests.support import write

SMALL_TAM = {"word_dimensions": 16, "gru_size": 8, "topic_hidden": 32}


def without(table, topic):
    gone = pc.field("topic") == topic
    return table.filter(
        ~(gone | (pc.field("own_topic") == topic) if "own_topic" in table.column_names else gone)
    )


def ids(model, table):
    """The topic that most rows of each planted topic get."""
    frame = table.to_pandas().assign(
        found=pa.array([t["topic"] for t in model.topics_]).take(model.transform(table).argmax(1))
    )
    return frame.groupby("topic").found.agg(lambda found: found.mode()[0]).to_dict()


@pytest.mark.parametrize(
    ("estimator", "corpus"),
    [
        *((scaleda.LogisticLDA, corpus) for corpus in CORPORA),
        (scaleda.LDA, "documents"),
        (scaleda.GSM, "documents"),
    ],
)
def test_old_ids_stay_a_planted_topic_gets_a_new_one_and_a_retired_id_never_returns(
    estimator, corpus
):
    make, columns = CORPORA[corpus]
    first = estimator(3, epochs=4, folds=0).fit(without(make(), "space"), **columns)
    before = ids(first, without(make(seed=9), "space"))
    assert sorted(before.values()) == ["t0", "t1", "t2"]

    second = estimator(4, seed=1).fit(make(seed=1), **columns, start_from=first)
    assert ids(second, make(seed=9)) == before | {"space": "t3"}
    third = estimator(3, seed=2).fit(without(make(seed=2), "space"), **columns, start_from=second)
    assert ids(third, without(make(seed=9), "space")) == before
    assert [c.topic for c in saved_model(third).manifest.changes if c.outcome == "retired"] == [
        "t3"
    ]
    fourth = estimator(4, seed=3).fit(make(seed=3), **columns, start_from=third)
    assert ids(fourth, make(seed=9)) == before | {"space": "t4"}


def test_a_topic_that_gives_way_to_another_is_retired():
    make, columns = CORPORA["documents"]
    first = scaleda.LogisticLDA(3).fit(without(make(), "space"), **columns)
    second = scaleda.LogisticLDA(seed=1).fit(
        without(make(seed=1), "cooking"), **columns, start_from=first
    )
    before = ids(first, without(make(), "space"))
    del before["cooking"]
    assert ids(second, without(make(), "cooking")) == before | {"space": "t3"}


@pytest.mark.parametrize(
    ("estimator", "corpus", "settings"),
    [
        *((scaleda.LogisticLDA, corpus, {}) for corpus in CORPORA),
        (scaleda.TAM, "documents", SMALL_TAM),
    ],
)
def test_a_warm_start_knows_the_old_labels_untrained_and_learns_a_new_one(
    estimator, corpus, settings
):
    make, columns = CORPORA[corpus]
    old, test = without(make(), TOPICS[0]), make(seed=9)  # the new label sorts first
    first = estimator(epochs=8, folds=0, **settings).fit(old, **columns, label="topic")
    frozen = estimator(epochs=1, folds=0, learning_rate=0, word_learning_rate=0, seed=1)
    frozen.fit(make(seed=1), **columns, label="topic", start_from=first)
    assert frozen.evaluate(without(test, TOPICS[0]))["groups"]["accuracy"] > 0.9
    second = estimator(seed=1).fit(make(seed=1), **columns, label="topic", start_from=first)
    assert second.evaluate(test)["groups"]["accuracy"] > 0.95


@pytest.mark.parametrize("label", ["tags", "rating"])
def test_with_the_same_words_and_labels_every_weight_is_inherited(label):
    columns = {"text": "text", "label": label}
    first = scaleda.TAM(4, epochs=1, **SMALL_TAM).fit(reviews(), **columns)
    frozen = scaleda.TAM(learning_rate=0, word_learning_rate=0, seed=1)
    frozen.fit(reviews(seed=1), **columns, start_from=first)
    tables = (model.assign(reviews(20, seed=2)).groups for model in (first, frozen))
    old, new = (table["topics"].combine_chunks().flatten().field("share") for table in tables)
    torch.testing.assert_close(new.to_pylist(), old.to_pylist(), atol=0.02, rtol=0)  # IDF is new
    assert (
        saved_model(frozen).weights.module.head.weight
        == saved_model(first).weights.module.head.weight
    ).all()


def test_names_survive_retraining_and_the_summary_says_what_moved(cli, tmp_path):
    old, new = (
        write(without(documents(), "space"), tmp_path / "old.parquet"),
        write(documents(seed=1), tmp_path / "new.parquet"),
    )
    first = cli(
        "train", "logistic-lda", old, "--text", "text", "topics=3", "--no-track"
    ).out.strip()
    cli("topics", "rename", first, "t1", "Mein Thema ☂")
    assert "Did you mean" in cli("topics", "rename", first, "t11", "x", status=2).err
    assert "Mein Thema ☂" in cli("topics", first).out
    outcome = cli("train", "logistic-lda", new, "--from", first, "topics=4", "seed=1", "--no-track")
    assert "3 kept, 1 new, 0 retired" in outcome.err
    before, after = (
        {topic["topic"]: topic for topic in json.loads(cli("topics", model, "--json").out)}
        for model in (first, outcome.out.strip())
    )
    assert after["t1"]["name"] == "Mein Thema ☂"
    assert after["t1"]["words"][0] in before["t1"]["words"][:9]
    assert "cannot start from it" in cli("train", "lda", new, "--from", first, status=2).err


def test_texts_in_groups_cannot_start_a_model_of_documents(tweet_model):
    with pytest.raises(scaleda.ScaledaError, match="`group`"):
        scaleda.LogisticLDA().fit(tweets(), text="text", label="topic", start_from=tweet_model)


def test_a_labelled_model_is_not_retrained_without_labels(tweet_model):
    with pytest.raises(scaleda.ScaledaError, match="none was found now"):
        scaleda.LogisticLDA(4).fit(tweets(), text="text", group="author", start_from=tweet_model)


def test_groups_that_inherited_weights_have_seen_are_no_holdout(tweet_model):
    model = scaleda.LogisticLDA(epochs=1, folds=0, holdout=True)
    model.fit(tweets(), text="text", group="author", label="topic", start_from=tweet_model)
    assert model.evaluate(tweets())["scope"] == "training"


def layers_after_a_frozen_retraining(before, after, rename=None):
    """Each weight of the new network, and whether it holds any value of the old one."""
    make, columns = CORPORA["pins"]
    frame = make(24).to_pandas()
    first = scaleda.LogisticLDA(epochs=1, **before).fit(frame, **columns, label="topic")
    frozen = scaleda.LogisticLDA(learning_rate=0, seed=1, **after)
    frozen.fit(frame.replace({"topic": rename or {}}), **columns, label="topic", start_from=first)
    old, new = (
        as_tensors(saved_model(m).weights.module.encoder.network.state_dict())
        for m in (first, frozen)
    )
    known = torch.cat([weight.ravel() for weight in old.values()])
    return {
        name.rpartition(".")[0] for name, weight in new.items() if torch.isin(weight, known).any()
    }


@pytest.mark.parametrize(
    ("before", "after", "inherited"),
    [
        ([8, 6], [8, 6], {"layers.0", "layers.1", "layers.2"}),
        ([8, 6], [8], {"layers.0"}),  # the second hidden layer is not the new output layer
        ([8], [8, 4], {"layers.0"}),  # nor is the old output layer a hidden one of its shape
        ([8, 6], [9, 6], set()),
    ],
)
def test_a_layer_is_inherited_only_where_it_means_the_same(before, after, inherited):
    assert layers_after_a_frozen_retraining({"hidden": before}, {"hidden": after}) == inherited


def test_an_own_encoders_output_is_not_inherited_when_the_labels_change_places():
    own = {"encoder": "tests.models.test_logistic_lda:Gated"}
    assert layers_after_a_frozen_retraining(own, {}) == {"own.gates", "own.out"}
    assert layers_after_a_frozen_retraining(own, {}, {"baseball": "zoo"}) == {"own.gates"}
