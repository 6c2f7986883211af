import pyarrow as pa
import pytest

from scaleda import ScaledaError
from scaleda.dataset.word_counts import build_vocabulary
from scaleda.readers.word_vectors import read_word_vectors
from scaleda.storage.location import Location
from scaleda.text.vocabulary import VocabularySettings
from tests.support import make_dataset


@pytest.fixture
def build(tmp_path):
    table = pa.table(
        {"subject": ["Cat", "cat", "dog"], "body": ["the cat cat", "the bird", "the bird"]}
    )
    dataset = make_dataset(table, tmp_path, shards=2, text=("subject", "body"))
    return lambda **settings: build_vocabulary(
        dataset, VocabularySettings(**settings), holdout=False
    )


def entries(vocabulary):
    return list(zip(vocabulary.words.to_pylist(), vocabulary.columns, vocabulary.rows, strict=True))


def test_words_are_counted_by_row_and_told_apart_by_column(build):
    assert entries(build()) == [("bird", 1, 2), ("cat", 0, 2), ("cat", 1, 1), ("dog", 0, 1)]
    assert build().lookup(1, pa.array(["cat", "dog", "bird"])).tolist() == [2, -1, 0]


def test_settings_narrow_it(build):
    assert entries(build(min_count=2)) == entries(build(vocabulary_size=2)) == entries(build())[:2]
    assert entries(build(stop_words=["Bird", "cat"])) == [("the", 1, 3), ("dog", 0, 1)]
    assert build(drop_stop_words=False).is_stop.tolist() == [True, False, False, False, False]
    with pytest.raises(ScaledaError, match="No word is left"):
        build(min_count=9)


@pytest.mark.parametrize("header", ["", "4 2\n"], ids=["glove", "word2vec"])
def test_word_vectors_come_from_a_text_file(header, build, tmp_path):
    (tmp_path / "v.txt").write_text(header + "Cat 9 9\ncat 1 2\nDOG -3 4e0 \nbird of prey 5 6\n")
    vectors = read_word_vectors(Location.of(tmp_path / "v.txt"), build())
    assert vectors.tolist() == [[0, 0], [1, 2], [1, 2], [-3, 4]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("dog 1 2\ncat 1\n", "line 2"),
        ("dog 1 2\ncat 1 nan\n", "line 2"),
        ("emu 1 2\n", "none of"),
        ("", "each line"),
    ],
)
def test_a_bad_vector_file_is_explained(content, message, build, tmp_path):
    (tmp_path / "v.txt").write_text(content)
    with pytest.raises(ScaledaError, match=message):
        read_word_vectors(Location.of(tmp_path / "v.txt"), build())
