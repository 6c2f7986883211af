"""The tree of topics, and finding a topic by a text."""

import json
from dataclasses import replace

import pytest

import scaleda
from scaleda.artifact.topic import Topic
from scaleda.estimators.base import saved_model
from scaleda.topics.tree import topic_tree
from tests.corpora import TOPICS, pins, tweets
from tests.support import ROOT

STORED = ROOT / "tests/stored/v1/models"


def leaves(branch):
    return [leaf for child in branch["children"] for leaf in leaves(child)] or [branch["topic"]]


def depth(branch):
    return 1 + max(map(depth, branch["children"]), default=0)


def test_topics_stand_under_their_families_in_few_levels(tweet_model):
    topics = [
        Topic(topic=f"{a}.{b}.{c}", name=f"{a}{b}{c}", size=1 / 400, words=[f"{a}", f"{a}.{b}"])
        for c in range(4)
        for b in range(4)
        for a in range(25)
    ]
    tree = [
        b.public()
        for b in topic_tree(replace(saved_model(tweet_model), topics=tuple(topics), novelty=None))
    ]
    assert sorted(leaf for b in tree for leaf in leaves(b)) == sorted(t.topic for t in topics)
    assert sum(branch["size"] for branch in tree) == pytest.approx(1)
    assert max(map(depth, tree)) == 3
    assert 25 <= len(tree) <= 30
    assert all(len({leaf.split(".")[0] for leaf in leaves(branch)}) == 1 for branch in tree)


def test_the_parts_of_a_split_topic_share_a_branch():
    model = scaleda.LogisticLDA(4).fit(tweets(), text="text", group="author").split_topics("t0")
    assert ["t4", "t5"] in [sorted(leaves(branch)) for branch in model.topic_tree_]


@pytest.mark.parametrize("name", ["texts", "vectors", "tam"])
def test_the_command_shows_the_tree_of_a_model_of_format_1(name, cli):
    tree = json.loads(cli("topics", STORED / name, "--tree", "--json").out)
    ids = [topic["topic"] for topic in scaleda.load(STORED / name).topics_]
    assert sorted(leaf for branch in tree for leaf in leaves(branch)) == sorted(ids)
    assert set(ids) <= set(cli("topics", STORED / name, "--tree").out.split())


@pytest.mark.parametrize("name", ["texts", "documents"])
def test_the_nearest_topic_comes_first(name, cli):
    found = json.loads(cli("topics", "find", STORED / name, "garlic in the oven", "--json").out)
    assert found[0]["topic"] == "cooking"
    shares = [topic["probability"] for topic in found]
    assert shares == sorted(shares, reverse=True)
    lines = cli("topics", "find", STORED / name, "lunar", "orbit").out.splitlines()
    assert lines[1].startswith("space")


def test_a_topic_is_found_by_the_name_that_it_was_given(tweet_model):
    model = tweet_model.rename_topic("space", "Night sky")
    assert [topic["topic"] for topic in model.find_topics("sky")] == ["space"]
    assert len(model.find_topics("garlic", top=2)) == 2


def test_a_text_that_says_nothing_to_the_model_is_refused(tweet_model):
    with pytest.raises(scaleda.ScaledaError, match="knows no word"):
        tweet_model.find_topics("the zeppelin")
    with pytest.raises(scaleda.ScaledaError, match="reads no text"):
        scaleda.load(STORED / "vectors").find_topics("garlic")


def test_a_text_finds_topics_whose_items_also_have_vectors():
    rows = pins().append_column("text", pins()["own_topic"])
    model = scaleda.LogisticLDA().fit(rows, text="text", vector="vector", label="own_topic")
    assert [model.find_topics(f"some {name}")[0]["topic"] for name in TOPICS] == TOPICS
