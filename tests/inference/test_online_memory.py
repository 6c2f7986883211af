"""`assign` with what is already known of a group, and the confidence of small groups."""

import numpy as np
import pandas as pd
import pytest

import scaleda
from tests.corpora import COMMON, TOPICS, WORDS, documents

NEW = pd.DataFrame({"author": ["founder", "fan", "new"], "text": "great pitch"})
PAST = pd.DataFrame({"author": "fan", "text": WORDS["baseball"]})
COUNTS = {"fan": {"baseball": 8}, "founder": {"startup": 7.5, "space": 0.5}, "absent": {"space": 1}}


def test_counts_in_any_form_pull_their_own_groups_alone(tweet_model):
    table = pd.DataFrame(
        [(group, *pair) for group, own in COUNTS.items() for pair in own.items()],
        columns=["Group_ID", "topic", "count"],
    )
    alone, mapped, tabled = (tweet_model.assign(NEW, memory=m).items for m in (None, COUNTS, table))
    assert mapped.topic.tolist()[:2] == ["startup", "baseball"]
    assert mapped.topics.map(str).tolist() == tabled.topics.map(str).tolist()
    assert mapped.topics[2][0]["share"] == pytest.approx(alone.topics[2][0]["share"])
    assert tweet_model.assign(NEW, memory={}).items.topic.tolist() == alone.topic.tolist()
    assert tweet_model.assign(NEW[:0], memory=COUNTS).items.empty


def test_earlier_items_are_counts_too(tweet_model):
    expected = tweet_model.assign(NEW, memory={"fan": COUNTS["fan"]}).items.topics.map(str)
    blanks = pd.DataFrame({"author": ["fan", "founder"], "text": ["", "the and"]})
    for earlier in (
        tweet_model.assign(pd.concat([PAST, blanks])).items,
        tweet_model.assign(PAST).groups,
    ):
        assert tweet_model.assign(NEW, memory=earlier).items.topics.map(str).equals(expected)


def test_a_topic_that_the_model_lacks_is_left_out_with_a_warning(tweet_model, caplog):
    stale = COUNTS | {"new": {"cricket": 9, "space": None}, "absent": {"chess": 1}}
    expected, actual = (tweet_model.assign(NEW, memory=m).items for m in (COUNTS, stale))
    assert actual.topics.map(str).equals(expected.topics.map(str))
    assert caplog.messages == ["`memory` has topics that the model lacks: 'cricket'."]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"memory": {"fan": {"space": -1}}}, "must be from 0 to"),
        ({"memory": {"fan": {"space": 1e39}}}, "must be from 0 to"),
        ({"memory": 7}, "columns group_id, topic"),
        ({"memory": "no-such-folder", "half_life": "30"}, "a number of days"),
        ({"memory": PAST}, "columns group_id, topic"),
        ({"memory": "no-such-folder"}, "holds no group memory"),
        ({"memory": COUNTS, "half_life": 3}, "for a folder of nights"),
        ({"memory": COUNTS, "group": None}, "need a column of group ids"),
    ],
)
def test_a_memory_that_cannot_be_used_is_refused(arguments, message, tweet_model):
    with pytest.raises(scaleda.ScaledaError, match=message):
        tweet_model.assign(NEW, **arguments)


def test_a_model_of_documents_has_no_memory():
    model = scaleda.LogisticLDA(4, epochs=1, folds=0).fit(documents(), text="text")
    with pytest.raises(scaleda.ScaledaError, match="no group memory"):
        model.assign(documents(), memory=COUNTS)


def vague_posts(authors, seed):
    """Twelve for each author. A post's one telling word belongs to any topic half of the time."""
    random = np.random.default_rng(seed)
    topics = random.choice(TOPICS, authors).repeat(12)
    hints = np.where(random.random(len(topics)) < 0.5, topics, random.choice(TOPICS, len(topics)))
    texts = [f"{random.choice(COMMON)} {random.choice(WORDS[hint])}" for hint in hints]
    return pd.DataFrame({"author": np.arange(len(texts)) // 12, "text": texts, "topic": topics})


@pytest.mark.parametrize("item_label", ["topic", None])
def test_confidence_follows_the_size_of_the_group(item_label):
    model = scaleda.LogisticLDA(validation=0.4, refit=False, word_dimensions=8, item_loss=0).fit(
        vague_posts(600, 0), text="text", group="author", label="topic", item_label=item_label
    )
    new, accuracies = vague_posts(300, 1), []
    for size in (1, 3, 12):
        result = model.assign(new.assign(author=new.index // size))
        accuracies.append((result.items.topic == new.topic).mean())
        right = result.groups.label.to_numpy() == new.topic[::size].to_numpy()
        assert result.groups.confidence.mean() == pytest.approx(right.mean(), abs=0.06)
        if item_label:
            assert result.items.confidence.mean() == pytest.approx(accuracies[-1], abs=0.06)
    assert accuracies[0] < accuracies[2] - 0.05
    one, known = new[:1], {0: {new.topic[0]: 11}}
    assert model.assign(one, memory=known).groups.confidence[0] > 0.85
