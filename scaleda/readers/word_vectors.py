"""Word vectors from a GloVe or word2vec text file."""

import io
import logging
from collections.abc import Iterator

import numpy as np

from scaleda.arrays.dense import Array
from scaleda.errors import ScaledaError
from scaleda.readers.streams import open_text
from scaleda.storage.location import Location
from scaleda.text.vocabulary import Vocabulary

log = logging.getLogger(__name__)


def vector_width(file: Location) -> int:
    """The length of the vectors in a GloVe or word2vec text file."""
    _, first = next(_lines(file), (0, ""))
    if len(first.split()) < 2:
        raise ScaledaError(f"{file} must hold a word and its numbers on each line.")
    return len(first.split()) - 1


def read_word_vectors(file: Location, vocabulary: Vocabulary) -> Array:
    """(V, D) each word's vector, or zeros if the file lacks it. Lower case wins over other
    spellings.
    """
    width, words = vector_width(file), vocabulary.words.to_pylist()
    wanted, found = set(words), {}
    for number, line in _lines(file):
        word, *numbers = line.split(None, 1)
        key = word.lower()
        if key in wanted and (key == word or key not in found):
            cells = numbers[0].split() if numbers else []
            if len(cells) <= width or _is_number(cells[0]):  # else a phrase, as some of GloVe's are
                found[key] = _vector(cells, width, f"{file}, line {number}")
    if not found:
        raise ScaledaError(f"{file} has none of the {len(wanted):,} words of the vocabulary.")
    log.info("%s has %d of the vocabulary's %d words.", file, len(found), len(wanted))
    missing = np.zeros(width, np.float32)
    return np.stack([found.get(word, missing) for word in words])


def _is_number(cell: str) -> bool:
    return cell.lstrip("+-").replace(".", "", 1)[:1].isdigit()


def _vector(cells: list[str], width: int, place: str) -> Array:
    try:
        vector = np.array(cells, np.float32)
    except ValueError:
        vector = np.zeros(0, np.float32)
    if len(vector) != width or not np.isfinite(vector).all():
        raise ScaledaError(f"{place}: expected a word and {width} finite numbers.")
    return vector


def _lines(file: Location) -> Iterator[tuple[int, str]]:
    """Numbered, without blank lines and word2vec's header of two counts."""
    if not file.info().is_file:
        raise ScaledaError(f"The word vectors {file} do not exist.")
    try:
        with io.TextIOWrapper(io.BufferedReader(open_text(file, None)), "utf-8") as text:
            for number, line in enumerate(text, 1):
                is_header = (
                    number == 1 and len(line.split()) == 2 and "".join(line.split()).isdigit()
                )
                if line.strip() and not is_header:
                    yield number, line
    except UnicodeError:
        raise ScaledaError(
            f"{file} is not text. Save binary word2vec files in the text format."
        ) from None
