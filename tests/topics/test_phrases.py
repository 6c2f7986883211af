import numpy as np
import pyarrow as pa
import pytest

import scaleda
from scaleda.artifact.row_sample import RowSample
from scaleda.text.stop_words import ENGLISH
from scaleda.topics.phrases import phrase_names
from tests.corpora import documents

OTHERS = [f"the weather is fine on day {n}" for n in range(20)]


def name_of(texts, others=OTHERS):
    count = len(texts) + len(others)
    rows = pa.table({"item_id": [""] * count, "text_0": [*texts, *others]})
    topics = np.repeat([0, 1], [len(texts), len(others)])
    sample = RowSample(rows, np.zeros((count, 0)), topics, np.ones(count))
    return phrase_names(sample, pa.array(ENGLISH)).get(0)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("It is about COVID-19, and the U.S. too", "COVID-19, U.S."),
        ("All of 1,000 for “Social Security”!", "Social Security"),
        ("The Department of Defense’s 3 b", "Department of Defense"),
        ("@someone: R&amp;D at AT&T https://example.org/page", "R&D at AT&T"),
        ("«Новый год»", "Новый год"),
        ("تغير المناخ.", "تغير المناخ"),
        ("जलवायु परिवर्तन।", "जलवायु परिवर्तन"),
        ("기후 변화", "기후 변화"),
        ("气候变化。", "气候变化"),
        ("これはコンピューターです", "コンピューター"),
        ("ภาษาไทย", "ภาษาไทย"),
        ("1 2 u s 🙂", None),
    ],
)
def test_a_name_is_spelled_as_in_the_texts_and_has_nothing_stray(text, name):
    assert name_of([f"{n} {text}" for n in range(10)]) == name


def test_a_name_has_the_commonest_spelling_and_no_word_twice():
    assert name_of(["nasa", "NASA", "NASA", "Nasa", "vote", "votes", "voting"] * 3) == "NASA, vote"


def test_neighbours_by_chance_make_no_phrase():
    texts = [f"budget {word}" for word in "cuts talks deal vote plan bill".split()] * 3
    assert name_of(texts).split(", ")[0] == "budget"


def test_a_trained_model_has_no_stray_words():
    rows = documents().to_pydict()
    texts = [text.replace("orbit", "U.S. 1 Orbit") for text in rows["text"]]
    topics = scaleda.LogisticLDA(4).fit(texts).topics_
    assert not {"u", "s", "1"} & {word for topic in topics for word in topic["words"]}
    assert not {"u", "s", "1", "orbit"} & {p for t in topics for p in t["name"].split(", ")}


def test_the_function_words_of_another_language_neither_begin_nor_end_a_name():
    others = [f"der Wetterbericht für {n} Tage" for n in range(20)]
    assert name_of(["der Ministerrat der Länder"] * 30, others) == "Ministerrat der Länder"
