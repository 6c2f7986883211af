"""Cutting texts into their sentences or paragraphs."""

import re
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa
import sentencex

from scaleda.arrays.dense import Array

_BLANK_LINE, _LINE = re.compile(r"\n\s*\n|(?:<br\s*/?>\s*){2}|</p>"), re.compile(r"\n")


def find_passages(texts: pa.Array, unit: str) -> tuple[Array, pa.Array]:
    """(P, 3) each passage's row, start and end in characters, and its text.

    A passage has no spaces around it. A text with none, such as an empty one, is one passage.
    """
    found, passages, cuts = [], [], _sentence_ends if unit == "sentences" else _paragraph_ends
    for row, text in enumerate(texts.fill_null("").to_pylist()):
        for start, end in list(_spans(text, cuts(text))) or [(0, 0)]:
            found.append((row, start, end))
            passages.append(text[start:end])
    return np.array(found, np.int64).reshape(-1, 3), pa.array(passages, pa.large_string())


def _spans(text: str, ends: list[int]) -> Iterator[tuple[int, int]]:
    for start, end in pairwise([0, *ends, len(text)]):
        if passage := (piece := text[start:end]).strip():
            first = start + len(piece) - len(piece.lstrip())
            yield first, first + len(passage)


def _sentence_ends(text: str) -> list[int]:
    """The rules for English know the marks that end a sentence in every script."""
    return [each["end_index"] for each in sentencex.get_sentence_boundaries("en", text)]


def _paragraph_ends(text: str) -> list[int]:
    """Blank lines end them or, in a text that has none, any line break."""
    pattern = _BLANK_LINE if _BLANK_LINE.search(text.strip()) else _LINE
    return [found.end() for found in pattern.finditer(text)]
