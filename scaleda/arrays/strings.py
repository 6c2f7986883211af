"""Rewriting arrays of strings by regular expressions."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc


def replace_all(texts: pa.Array, rewrites: Iterable[tuple[str, str]]) -> pa.Array:
    """The texts after each pair of a pattern and its replacement was applied, in order."""
    for pattern, replacement in rewrites:
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    return texts
