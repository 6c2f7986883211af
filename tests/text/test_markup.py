"""What the tokeniser sees through, and the stop words of other languages."""

import numpy as np
import pyarrow as pa
import pytest

import scaleda
from scaleda.estimators.base import saved_model
from scaleda.text.tokeniser import tokenise
from tests.corpora import documents


def words(text, **options):
    return tokenise(pa.array([None, "", text])[1:], **options).to_arrow()[1].as_py()


@pytest.mark.parametrize(
    ("text", "plain"),
    [
        ('<p><a href="https://x.org/?a=1&b=2" rel=nofollow>one</a><br/>two</p>', "one two"),
        ("<DIV CLASS='a > b'>fresh <B>bre</B>ad</DIV><!-- a <b> note -->", "fresh bread"),
        ('<style>p {color: red}</style><a class="u">@<span>anna</span></a>', "@anna"),
        ("fish &amp; chips &amp;amp; caf&eacute;&nbsp;&#233;&#x74;&#233;", "fish chips café été"),
        ("&lt;table&gt; AT&T &nosuch; R&D", "table at t nosuch r d"),
        (r"one\ntwo\r\nthree\n\nfour. Q:\nWhat", "one two three four q what"),
        ("a < b and c > d, a<b and c>d", "a b and c d a b and c d"),
        ("List<T> Map<Table> vector<string>", "list t map table vector string"),
        (r"C:\new\notes and \\host\name or .\new", "c new notes and host name or new"),
        (r"$\nu$ and $\nabla$", "nu and nabla"),
        ("ΟΔΟΣ Οδός", "οδοσ οδοσ"),
        ("كِتَابٌ كتـــاب", "كتاب كتاب"),
        (
            "L'école qu’il (d'été) dell'anno aujourd'hui",
            "l école qu il d été dell anno aujourd'hui",
        ),
        ("o'clock, it'd", "o'clock it'd"),
    ],
)
def test_the_words_are_those_that_a_reader_sees(text, plain):
    assert words(text) == plain.split()


def test_version_1_stays_as_it_was():
    assert words(r"<p>l'école\nΟδός &amp;", version=1) == ["p", "l'école", "nοδός", "amp"]


@pytest.mark.parametrize("labels", [{}, {"label": "topic"}])
def test_texts_in_html_give_the_model_of_the_plain_ones(labels):
    plain = documents().to_pandas()
    inner = plain.text.str.replace(" ", "&nbsp;", n=1).str.replace(" ", "<br />", n=2)
    wrapped = plain.assign(text='<p><span class="post">' + inner + "</span></p>")
    first, second = (
        scaleda.LogisticLDA(4).fit(rows, text="text", id="id", **labels)
        for rows in (plain, wrapped)
    )
    for key in ("words", "size"):
        assert [topic[key] for topic in first.topics_] == [topic[key] for topic in second.topics_]
    np.testing.assert_array_equal(first.transform(plain), second.transform(wrapped))


def test_the_stop_words_are_those_of_the_texts_language():
    rows = documents().to_pandas()
    rows["text"] = (
        rows.text.str.replace("the", "der").str.replace("and", "und") + " für die über ist"
    )
    found, english = (
        scaleda.LDA(4, **s).fit(rows, text="text") for s in ({}, {"stop_words": "en"})
    )
    assert saved_model(found).manifest.settings["stop_words"] == "de"
    statuses = [m.assign(["über die", "the orbit"]).groups["status"] for m in (found, english)]
    assert [s.to_pylist() for s in statuses] == [["no_evidence", "ok"], ["ok", "ok"]]
    with pytest.raises(scaleda.ScaledaError, match=r"stop_words='german'.* de "):
        scaleda.LDA(4, stop_words="german").fit(rows, text="text")
