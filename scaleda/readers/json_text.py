"""Two passes over JSON text that follow only its strings and brackets."""

from collections.abc import Iterable, Iterator

import numba
import numpy as np

from scaleda.arrays.dense import Array

_QUOTE, _ESCAPE, _COMMA, _SPACE, _LF, _CR = b'"\\, \n\r'
_OPENING, _CLOSING = tuple(b"[{"), tuple(b"]}")


def depth(lines: bytes) -> int:
    """How deeply the most deeply nested line of JSON Lines is nested."""
    return int(_depth(np.frombuffer(lines, np.uint8)))


def as_lines(pieces: Iterable[bytes], is_array: bool) -> Iterator[bytes]:
    """An array of objects, or a run of indented ones, with each object on a line of its own."""
    state = (0, False, False)
    for piece in pieces:
        data = np.frombuffer(piece, np.uint8).copy()
        state = _flatten(data, int(is_array), *state)
        yield data.tobytes()
    if state[0]:
        raise OSError("it ends before its last bracket is closed, as if it was cut short")


@numba.njit(cache=True, nogil=True)
def _depth(data: Array) -> int:
    deepest, level, is_quoted, is_escaped = 0, 0, False, False
    for byte in data:
        if byte == _LF:
            level, is_quoted, is_escaped = 0, False, False
        elif is_quoted:
            is_quoted, is_escaped = is_escaped or byte != _QUOTE, not is_escaped and byte == _ESCAPE
        else:
            is_quoted = byte == _QUOTE
            level += (byte in _OPENING) - (byte in _CLOSING)
            deepest = max(deepest, level)
    return deepest


@numba.njit(cache=True, nogil=True)
def _flatten(
    data: Array, outer: int, level: int, is_quoted: bool, is_escaped: bool
) -> tuple[int, bool, bool]:
    """Blank the `outer` brackets, and leave line breaks between the objects and nowhere else."""
    for at, byte in enumerate(data):
        if is_quoted:
            is_quoted, is_escaped = is_escaped or byte != _QUOTE, not is_escaped and byte == _ESCAPE
            continue
        is_quoted, before = byte == _QUOTE, level
        level += (byte in _OPENING) - (byte in _CLOSING)
        if byte == _COMMA and level == outer:
            data[at] = _LF
        elif (level != before and min(level, before) < outer) or (level and byte in (_LF, _CR)):
            data[at] = _SPACE
    return level, is_quoted, is_escaped
