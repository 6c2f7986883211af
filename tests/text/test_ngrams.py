import numpy as np
import pyarrow as pa
import pytest

import scaleda
from scaleda.arrays.dense import UNKNOWN
from scaleda.arrays.ragged import Ragged
from scaleda.text.ngrams import Ngrams

SCRIPTS = ["refund", "возврат", "استرداد", "धनवापसी", "退款", "🙂é"]


def ngrams_of(words, texts=((),), most=10**6):
    lists = Ragged.from_arrow(pa.array(texts, pa.list_(pa.int32())))
    return Ngrams.choose(pa.array(words), np.full(len(words), 2), lists, most)


def spelled(word):
    padded = f" {word} "
    return [padded[i : i + n] for n in range(2, 6) for i in range(len(padded) - n + 1)]


@pytest.mark.parametrize("word", SCRIPTS)
def test_a_word_has_its_2_to_5_grams_of_characters_and_not_of_bytes(word):
    ngrams = ngrams_of([word])
    assert len(ngrams.characters) == len(set(spelled(word)))
    assert ngrams.parts.lengths[0] == 1 + len(spelled(word))


@pytest.mark.parametrize("word", SCRIPTS)
def test_an_unknown_word_is_read_by_the_ngrams_that_it_shares(word):
    ngrams, longer = ngrams_of([word]), word + word[0]
    terms = ngrams.of_tokens(pa.array([longer, word, "0"]), np.array([UNKNOWN, 0, UNKNOWN]))
    shared = [part for part in spelled(longer) if part in spelled(word)]
    assert terms.lengths.tolist() == [len(shared), 1, 0]


def test_a_pair_has_an_order_and_never_spans_two_texts():
    ngrams = ngrams_of(["not", "good"], [[0, 1], [0]])
    texts = Ragged.from_arrow(pa.array([[0], [1, 0], [], [0, 1, 0, 1]], pa.list_(pa.int32())))
    assert ngrams.of_words(texts).lengths.tolist() == [0, 0, 0, 2]


def test_marks_are_found_in_a_slice_of_an_array():
    texts = pa.array(["!!!", "why?", "", "«да»", "a, b!"])[1:]
    assert ngrams_of(["a"]).of_text(texts).lengths.tolist() == [1, 0, 0, 2]


def test_there_are_never_more_terms_than_allowed():
    words = [f"word{number}" for number in range(500)]
    ngrams = ngrams_of(words, [list(range(500))], most=100)
    assert (len(ngrams.characters), len(ngrams.pairs)) == (50, 50)


@pytest.mark.parametrize(
    ("first", "second", "new"),
    [
        ("dog bites man", "man bites dog", ["dog bites man today", "today man bites dog"]),
        ("you won?", "you won!", ["we won?", "we won!"]),
        ("my refunds", "my passwords", ["refunded", "pasword"]),
        ("мой возврат", "мой пароль", ["возврата", "паролем"]),
    ],
    ids=["order", "marks", "misspelt", "inflected"],
)
def test_a_model_learns_what_words_alone_do_not_show(first, second, new):
    model = scaleda.LogisticLDA().fit([first, second] * 10, ["first", "second"] * 10)
    assert model.predict(new).tolist() == ["first", "second"]
