"""Items with several parts. Pictures are in tests/encoders/test_pretrained.py."""

import numpy as np
import pandas as pd
import pytest

import scaleda
from tests.corpora import TOPICS, sentence
from tests.support import read_scores

PARTS = {"text": "caption", "vector": "vector"}


def halves(count, seed, blank=0.0):
    """The caption tells one half of the label, and the vector the other."""
    random = np.random.default_rng(seed)
    said, shown = random.integers(2, size=(2, count))
    frame = pd.DataFrame(
        {
            "id": np.arange(count),
            "caption": [sentence(random, TOPICS[each], 8) for each in said],
            "vector": list(5 + 4 * np.eye(2, 6)[shown] + random.normal(size=(count, 6))),
            "label": [f"{TOPICS[a]} {b}" for a, b in zip(said, shown, strict=True)],
        }
    )
    for name in PARTS.values():
        frame[name] = frame[name].where(random.random(count) >= blank, None)
    return frame.assign(board=frame.label + (frame.id % 20).astype(str))


@pytest.mark.parametrize("group", [None, "board"])
def test_two_parts_together_beat_either_alone(group):
    known, new = halves(300, 0), halves(200, 1).assign(board=lambda rows: rows.id)
    first, second, both = (
        scaleda.LogisticLDA(folds=0)
        .fit(known, label="label", group=group, **columns)
        .score(new, new.label)
        for columns in ({"text": "caption"}, {"vector": "vector"}, PARTS)
    )
    assert max(first, second) < 0.6
    assert both > 0.95


@pytest.mark.parametrize("blank", [0.0, 0.2], ids=["whole in training", "blank in training too"])
def test_a_blank_part_leaves_the_other_to_answer(blank, cli, tmp_path):
    model = scaleda.LogisticLDA().fit(halves(400, 0, blank), id="id", label="label", **PARTS)
    model.save(tmp_path / "model")
    new = halves(300, 1, blank=0.4)
    items = model.assign(new).items
    for name, half in (("caption", 0), ("vector", 1)):
        answers, truths = (
            c[new[name].notna()].str.split().str[half] for c in (items.topic, new.label)
        )
        assert (answers == truths).mean() > 0.93
    assert ((items.status == "no_evidence") == (new.caption.isna() & new.vector.isna())).all()

    new.assign(vector=[v if v is None else str(v.tolist()) for v in new.vector]).to_csv(
        tmp_path / "new.csv"
    )
    cli("score", tmp_path / "model", tmp_path / "new.csv", "--out", tmp_path / "out")
    scores = read_scores(tmp_path / "out", "items").to_pandas()
    assert (
        scores.set_index(scores.item_id.astype(int)).sort_index().topic.tolist()
        == items.topic.tolist()
    )


def test_a_part_is_for_scoring_in_every_row_but_not_broken():
    model = scaleda.LogisticLDA().fit(halves(100, 0), label="label", **PARTS)
    assert model.predict({"caption": ["garlic oven"], "vector": [None]})[0].startswith("cooking")
    with pytest.raises(scaleda.ScaledaError, match="not a vector of 6 numbers"):
        model.predict({"caption": ["garlic"], "vector": [[1.0, 2.0]]})


def test_topics_are_discovered_in_both_parts():
    rows = halves(400, 0)
    assert scaleda.LogisticLDA(4).fit(rows, group="board", **PARTS).score(rows, rows.label) > 0.9
