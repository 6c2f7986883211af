import tracemalloc

import numpy as np
import pytest

import scaleda
from scaleda.artifact.topic import Topic
from scaleda.topics.health import flag_wasted_topics
from tests.corpora import CORPORA, WORDS, documents, pins, tweets


def test_typical_items_are_of_their_topic(tweet_model):
    table = tweets()
    for topic in tweet_model.topics_:
        rows = table.take([int(example["id"]) for example in topic["typical"]])
        assert rows["own_topic"].to_pylist() == [topic["topic"]] * 5
        assert rows["text"].to_pylist() == [example["text"] for example in topic["typical"]]
        assert topic["size"] == pytest.approx(0.25, abs=0.06)
        assert not {"the", "and"} & set(topic["words"])


def test_discovered_topics_are_named_by_words_or_by_an_item():
    for topic in scaleda.LogisticLDA(4).fit(documents(), text="text").topics_:
        assert any(set(topic["name"].split(", ")) <= set(words) for words in WORDS.values())
    for topic in scaleda.LogisticLDA(4, typical_items=1).fit(pins(), **CORPORA["pins"][1]).topics_:
        assert topic["name"] == f"like {topic['typical'][0]['id']}"


def test_dead_and_duplicate_topics_are_marked_but_labels_never_are():
    sizes = {"label": 0.001, "t1": 0.2, "t2": 0.5, "t3": 0.001, "t4": 0.298}
    profiles = np.array([[1.0, 0, 0], [0, 1, 0.1], [0, 2, 0], [0, 0, 1], [0, -1, 1]])
    marked = flag_wasted_topics(
        [Topic(topic=t, name=t, size=size) for t, size in sizes.items()], profiles, named=1
    )
    assert [topic.topic for topic in marked if topic.is_dead] == ["t3"]
    assert {topic.topic: topic.duplicate_of for topic in marked if topic.duplicate_of} == {
        "t1": "t2"
    }


def test_training_warns_of_surplus_topics_only(caplog):
    texts = ["orbit comet", "garlic oven"] * 20
    scaleda.LogisticLDA(2).fit(texts)
    assert "WARNING" not in caplog.text
    topics = scaleda.LogisticLDA(6).fit(texts).topics_
    assert sum(not (topic["is_dead"] or topic["duplicate_of"]) for topic in topics) == 2
    assert "Try fewer topics" in caplog.text


def test_thousands_of_classes_are_described_in_little_memory():
    """A dense table of these words and topics, in the two precisions used, would take 1 GB."""
    classes = np.arange(6000) // 2
    texts = [
        " ".join(f"w{c}x{n}" for n in range(10)[:: (-1) ** row]) for row, c in enumerate(classes)
    ]
    frame = {"text": texts, "author": classes, "topic": classes}
    settings = {
        "epochs": 2,
        "batch_items": 500,
        "validation": 0,
        "word_dimensions": 32,
        "learning_rate": 0.1,
    }
    tracemalloc.start()
    try:
        model = scaleda.LogisticLDA(**settings).fit(
            frame, text="text", group="author", label="topic"
        )
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 300e6
    assert (
        np.mean(
            ["".join(topic["words"]).startswith(f"w{topic['topic']}x") for topic in model.topics_]
        )
        > 0.9
    )
