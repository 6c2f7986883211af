"""Categories, numbers and weights beside the text."""

import numpy as np
import pandas as pd
import pytest

import scaleda
from tests.corpora import COMMON, documents, sentence
from tests.support import flags

QUICK = {"folds": 2, "tune": False}


def orders(count, seed):
    """The text tells two of four classes, the channel a third, and a middling price the last."""
    random = np.random.default_rng(seed)
    kind = np.resize(["space", "cooking", "phoned", "priced"], count)
    texts = [
        sentence(random, k) if k in ("space", "cooking") else " ".join(random.choice(COMMON, 6))
        for k in kind
    ]
    price = np.where(
        kind == "priced",
        random.uniform(40, 60, count),
        random.choice([5, 900], count) * random.uniform(1, 2, count),
    )
    channel = np.where(kind == "phoned", "Phone", random.choice(["mail", "web"], count))
    return pd.DataFrame(
        {
            "text": texts,
            "kind": kind,
            "price": price,
            "channel": channel,
            "group": np.arange(count) // 5,
        }
    )


@pytest.mark.parametrize("feature", ["channel", "price"])
@pytest.mark.parametrize("labels", [{"label": "kind"}, {"group": "group", "item_label": "kind"}])
def test_a_feature_tells_what_the_text_cannot(feature, labels, tmp_path):
    scaleda.LogisticLDA(**QUICK).fit(
        orders(400, 0), text="text", features=[feature], **labels
    ).save(tmp_path)
    model, new = scaleda.load(tmp_path), orders(200, 1)
    assert (model.predict(new) == new.kind).mean() > 0.93
    blank, unseen = (
        model.transform(new.assign(**{feature: value})) for value in (None, "unheard of")
    )
    np.testing.assert_array_equal(blank, unseen)
    assert (model.classes_[blank.argmax(1)] == new.kind)[new.kind == "space"].mean() > 0.9


@pytest.mark.parametrize("settings", [{}, {"ngrams": False}, {"ngrams": False, "items": "rows"}])
def test_weights_decide_between_labels_that_disagree(settings):
    rows = documents(400).to_pandas()
    is_wrong = (rows.index // 4 % 4 > 0) & (rows.topic == "space")
    rows = rows.assign(
        given=rows.topic.mask(is_wrong, "cooking"), weight=np.where(is_wrong, 0.01, 2)
    )
    new, found = documents(80, seed=1).to_pandas(), []
    for weight in (None, "weight"):
        model = scaleda.LogisticLDA(**QUICK, **settings).fit(
            rows, text="text", label="given", sample_weight=weight
        )
        found.append(
            ((model.predict(new) == new.topic).mean(), model.validation_["model"]["accuracy"])
        )
    assert found[0][0] < 0.9 < 0.97 < min(found[1])


@pytest.mark.parametrize(
    ("model", "columns", "message"),
    [
        ("auto", {"feature": "channel"}, "needs labels"),
        ("tam", {"feature": "channel", "label": "kind"}, "Only logistic-lda"),
        ("auto", {"weight": "channel", "label": "kind"}, "line 2: 'channel' is not a weight"),
        ("auto", {"order": "price", "label": "kind"}, "needs --group"),
        ("auto", {"split": "sentences", "group": "group"}, "none of --group"),
    ],
)
def test_what_cannot_work_is_refused(model, columns, message, cli, tmp_path):
    orders(40, 0).to_csv(file := tmp_path / "rows.csv")
    said = cli(
        "train", model, file, *flags(text="text", **columns), "topics=4", "--no-track", status=2
    )
    assert message in said.err
