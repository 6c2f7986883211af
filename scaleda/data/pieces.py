"""The tokeniser's one pass over every byte: texts to pieces, each distinct piece stored once.

A chunk between spaces that holds only ASCII letters, digits and ordinary punctuation gives its
words at once. Any other is a rough piece, and is left to the tokeniser's patterns.
"""

import numba
import numpy as np
import pyarrow as pa

from scaleda.data.hashing import buffers
from scaleda.data.ragged import Array, Ragged

_SPACE, _WORD, _MARK, _ROUGH, _WIDE, _SLASH = 0, 1, 2, 4, 8, 16
_KINDS = np.array([_MARK] * 128 + [_WIDE] * 128, np.uint8)
_KINDS[[byte for byte in range(128) if chr(byte).isalnum()]] = _WORD
_KINDS[[byte for byte in range(128) if chr(byte).isspace()]] = _SPACE
_KINDS[list(b"'@_")], _KINDS[ord("/")] = _ROUGH, _SLASH  # a slash may belong to a link
_LOWER = np.frombuffer(bytes(range(256)).lower(), np.uint8)
_LINK, _PATH = np.frombuffer(b"https://", np.uint8), tuple(b"/?#")


def cut(texts: pa.Array) -> tuple[Ragged, pa.Array, Array]:
    """Each text's pieces as positions among the distinct ones, those, and which are rough."""
    data, offsets = buffers(texts)
    size = int(offsets[-1] - offsets[0])
    starts, ids = np.zeros(len(offsets), np.int64), np.empty(size // 2 + len(offsets), np.int32)
    content, slots, count = np.empty(size, np.uint8), 1 << max(6, (size // 16).bit_length()), -1
    while count < 0:
        ends, is_rough = np.zeros(slots // 2 + 1, np.int64), np.zeros(slots // 2, bool)
        count = _cut(
            data, offsets, starts, ids, content, ends, is_rough, np.zeros(slots, np.uint64)
        )
        slots *= 4
    distinct = pa.LargeStringArray.from_buffers(count, pa.py_buffer(ends), pa.py_buffer(content))
    return Ragged(starts, ids[: starts[-1]]), distinct, is_rough[:count]


@numba.njit(cache=True, nogil=True)
def _cut(
    data: Array,
    offsets: Array,
    starts: Array,
    ids: Array,
    content: Array,
    ends: Array,
    is_rough: Array,
    table: Array,
) -> int:
    """The number of distinct pieces, or -1 if the table is too small for them.

    Positions are unsigned, which spares a test for negative ones at each byte.
    """
    one, half, low = np.uint64(1), np.uint64(32), np.uint64(0xFFFFFFFF)
    last_slot = np.uint64(len(table) - 1)
    count = found = 0
    used = np.uint64(0)
    for row in range(len(offsets) - 1):
        at, row_end = np.uint64(offsets[row]), np.uint64(offsets[row + 1])
        while at < row_end:
            end, kinds = at, 0
            while end < row_end and _KINDS[data[end]] != _SPACE:
                kinds |= _KINDS[data[end]]
                end += one
            rough, following = kinds >= _ROUGH, end + one
            if kinds & _SLASH and not kinds & _WIDE:
                end = np.uint64(_host_end(data, np.int64(at), np.int64(end)))
            while at < end:
                length, key = np.uint64(0), np.uint64(0xCBF29CE484222325)
                while at < end and (rough or _KINDS[data[at]] == _WORD):
                    content[used + length] = byte = data[at] if rough else _LOWER[data[at]]
                    key = (key ^ np.uint64(byte)) * np.uint64(0x9E3779B97F4A7C15)
                    at, length = at + one, length + one
                at += one
                if not length:
                    continue
                # A slot holds the upper half of a piece's hash, and its number plus one.
                slot, piece = (key >> half) & last_slot, -1
                while piece < 0 and table[slot]:
                    if table[slot] >> half == key >> half:
                        piece = int(np.int64(table[slot] & low)) - 1
                        start, same = np.uint64(ends[piece]), np.uint64(0)
                        if np.uint64(ends[piece + 1]) - start == length:
                            while same < length and content[start + same] == content[used + same]:
                                same += one
                        piece = piece if same == length else -1
                    slot = (slot + one) & last_slot
                if piece < 0:
                    if count == len(is_rough):
                        return -1
                    piece, count, used = count, count + 1, used + length
                    table[slot] = key >> half << half | np.uint64(count)
                    ends[count], is_rough[piece] = used, rough
                ids[found] = piece
                found += 1
            at = following
        starts[row + 1] = found
    return count


@numba.njit(cache=True, nogil=True)
def _host_end(data: Array, start: int, end: int) -> int:
    """Where a link's path starts. Paths give no word, and would make each link a new piece."""
    for at in range(start, end):
        if at - start < len(_LINK):
            if data[at] != _LINK[at - start]:
                break
        elif data[at] in _PATH:
            return at
    return end
