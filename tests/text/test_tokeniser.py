import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scaleda.text.tokeniser import VERSION, _mend, tokenise

PARTS = [
    *"aZ7 \t\x1c\xa0.'’@_#/?-^`é:;()+<3D",
    "++",
    "t.co",
    "https://",
    "HTTP://",
    "www.",
    "'s",
    "word" * 5,
]


def words(*texts):
    return tokenise(pa.array(texts, pa.string())).to_arrow().to_pylist()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Hello,  WORLD!", "hello world"),
        ("Don’t touch Anna’s 'cat'", "don't touch anna cat"),
        ("#Baseball with @Some_One", "baseball with @some_one"),
        ("see https://www.example.org/a?b=1", "see example"),
        ("https://t.co/x1 http://news.bbc.co.uk/a", "news bbc"),
        ("C, C++11 or (C#) a+b x#y", "c c++ 11 or c# a b x y"),
        ("ok:-( :) ;) :D <3 a<3 f(;;)", "ok 🙁 🙂 😉 😀 ❤ a 3 f"),
        ("me@example.org", "me example org"),
        ("Größe cafe\u0301 café", "größe café café"),
        ("Привет, мир", "привет мир"),
        ("हिन्दी भाषा", "हिन्दी भाषा"),
        ("北京大学", "北 北京 京大 大学 学"),
        ("ｶﾀｶﾅとPC", "カ カタ タカ カナ ナと と pc"),
        ("win🎉🎉", "win 🎉 🎉"),
        ("x" * 41 + " -- ...", ""),
    ],
)
def test_tokens(text, expected):
    assert words(text) == [expected.split()]


def test_empty_and_null_texts_have_no_words():
    assert words("", None, " ", "a") == [[], [], [], ["a"]]
    assert words() == []


@settings(derandomize=True, database=None, deadline=None, max_examples=30)
@given(st.lists(st.text(), min_size=1, max_size=5))
def test_a_text_is_tokenised_alike_in_any_company(texts):
    assert words(*texts) == [words(text)[0] for text in texts]


@settings(derandomize=True, database=None, deadline=None, max_examples=40)
@given(
    st.lists(
        st.lists(st.sampled_from(PARTS) | st.characters(codec="utf-8")).map("".join), min_size=30
    )
)
def test_the_shortcut_for_plain_words_gives_what_the_patterns_give(texts):
    expected = [_mend("\t".join(text.split()), VERSION).split() for text in texts]
    assert words(*texts) == [[word for word in row if 0 < len(word) <= 40] for row in expected]


def test_any_number_of_different_words_fits():
    assert words(*map(str, range(1000))) == [[str(number)] for number in range(1000)]
