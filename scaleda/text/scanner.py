"""The tokeniser's one pass over every byte: texts to pieces, each distinct piece stored once.

A run of ASCII letters and digits is a word at once. A run with an apostrophe, `@` or `_` is a
rough piece, left to the tokeniser's patterns; so is all between two spaces if it goes beyond
ASCII, or may hold a link, an emoticon or a name such as C#.
"""

from collections.abc import Callable

import numba
import numpy as np
import pyarrow as pa

from scaleda.arrays.dense import Array
from scaleda.arrays.hashing import buffers
from scaleda.arrays.ragged import Ragged

_PLAIN, _ROUGH, _SPACE, _MARK, _WIDE = range(5)
_KINDS = np.array([_MARK] * 128 + [_WIDE] * 128, np.uint8)
_KINDS[[byte for byte in range(128) if chr(byte).isalnum()]] = _PLAIN
_KINDS[[byte for byte in range(128) if chr(byte).isspace()]] = _SPACE
_KINDS[list(b"'@_")] = _ROUGH
_LOWER = np.frombuffer(bytes(range(256)).lower(), np.uint8)
_LINK, _PATH = np.frombuffer(b"https://", np.uint8), tuple(b"/?#")
_HASH, _NEWLINE = b"#\n"
_MAY_MEAN = np.zeros((256, 256), bool)  # by a mark and the byte after it
_MAY_MEAN[np.ix_(list(b":;"), list(b"/()-'DPdp"))] = _MAY_MEAN[list(b"+<"), list(b"+3")] = True
_U = np.uint64  # an unsigned position spares a test for negative ones at each byte
_ONE, _GOLDEN, _INEXACT = _U(1), _U(0x9E3779B97F4A7C15), _U(1 << 63)


def scan(texts: pa.Array, mend: Callable[[str], str], longest: int) -> tuple[Ragged, pa.Array]:
    """Each text's words as positions among the distinct ones, and those.

    `mend` gets the distinct rough pieces, one to a line, and must give each line's words with
    spaces between them. Words of over `longest` characters are left out.
    """
    data, offsets = buffers(texts)
    size = int(offsets[-1] - offsets[0])
    starts, ids = np.zeros(len(offsets), np.int64), np.empty(size // 2 + len(offsets), np.int32)
    content, count = np.empty(2 * size, np.uint8), -1
    slots = 1 << max(6, (size // 32).bit_length())
    while count < 0:
        ends, is_rough = np.zeros(slots // 2 + 1, np.int64), np.zeros(slots // 2, bool)
        count = _cut(data, offsets, starts, ids, content, ends, is_rough)
        slots *= 4
    pieces = content, ends, is_rough[:count]
    rough = _rough_lines(*pieces).tobytes().decode()
    mended = np.frombuffer(mend(rough).encode() if rough else b"", np.uint8)
    firsts, bounds, spelled = _split(*pieces, mended, longest)
    words = pa.LargeStringArray.from_buffers(firsts[-1], *map(pa.py_buffer, (bounds, spelled)))
    numbers = np.arange(len(words), dtype=np.int32)
    if rough:  # such a piece may hold a word that also stands alone
        encoded = words.dictionary_encode()
        numbers, words = encoded.indices.to_numpy(), encoded.dictionary
    return Ragged(firsts, numbers).expand(Ragged(starts, ids[: starts[-1]])), words


@numba.njit(cache=True, nogil=True)
def _rough_lines(content: Array, ends: Array, is_rough: Array) -> Array:
    lines, size = np.empty(ends[len(is_rough)] + len(is_rough), np.uint8), 0
    for piece in range(len(is_rough)):
        if is_rough[piece]:
            for byte in content[ends[piece] : ends[piece + 1]]:
                lines[size], size = byte, size + 1
            lines[size], size = _NEWLINE, size + 1
    return lines[:size]


@numba.njit(cache=True, nogil=True)
def _split(
    content: Array, ends: Array, is_rough: Array, mended: Array, longest: int
) -> tuple[Array, Array, Array]:
    """The number of each piece's first word, and the offsets and bytes of all words."""
    firsts, spelled = (
        np.zeros(len(is_rough) + 1, np.int64),
        np.empty(ends[len(is_rough)] + len(mended), np.uint8),
    )
    bounds, count, line = np.zeros(len(firsts) + len(mended) // 2, np.int64), 0, 0
    for piece in range(len(is_rough)):
        at, size, characters, is_over = ends[piece], bounds[count], 0, False
        while not is_over:
            if is_rough[piece]:
                byte, line = mended[line], line + 1
            else:
                byte, at = content[at] if at < ends[piece + 1] else np.uint8(_NEWLINE), at + 1
            if _KINDS[byte] != _SPACE:
                spelled[size], size = byte, size + 1
                characters += byte >> 6 != 2
                continue
            if 0 < characters <= longest:
                count += 1
                bounds[count] = size
            size, characters, is_over = bounds[count], 0, byte == _NEWLINE
        firsts[piece + 1] = count
    return firsts, bounds, spelled


@numba.njit(cache=True, nogil=True)
def _cut(
    data: Array,
    offsets: Array,
    starts: Array,
    ids: Array,
    content: Array,
    ends: Array,
    is_rough: Array,
) -> int:
    """The number of distinct pieces, or -1 if `is_rough` has too little room for them."""
    table, keys = np.zeros(2 * len(is_rough), np.int32), np.empty(len(is_rough), np.uint64)
    last_slot, count, found = _U(len(table) - 1), 0, 0
    for row in range(len(offsets) - 1):
        at, row_end = _U(offsets[row]), _U(offsets[row + 1])
        chunk, found_before = at, found
        while at < row_end:
            start, key, rough, used = at, _U(0), 0, _U(ends[count])
            while at < row_end and _KINDS[data[at]] <= _ROUGH:
                content[used + at - start] = byte = _LOWER[data[at]]
                key = (key << _U(8) | _U(byte)) ^ (key >> _U(56)) * _GOLDEN
                rough = rough | _KINDS[byte]
                at += _ONE
            length = at - start
            if not length:
                byte, at = data[at], at + _ONE
                if _KINDS[byte] == _SPACE:
                    chunk, found_before = at, found
                may_mean = at < row_end and _MAY_MEAN[byte, data[at]]
                if not (_KINDS[byte] == _WIDE or may_mean or (byte == _HASH and start > chunk)):
                    continue
                at, length, key = _whole_chunk(data, chunk, row_end, content, used)
                found, rough = found_before, 1

            # Up to eight plain bytes are their own key, and need no comparing.
            is_exact = length <= 8 and not rough
            key = key if is_exact else key | _INEXACT
            slot, piece = (key ^ key >> _U(29)) * _GOLDEN >> _U(32) & last_slot, -1
            while piece < 0 and table[slot]:
                piece = table[slot] - 1
                if keys[piece] != key:
                    piece = -1
                elif not is_exact:
                    other, same = _U(ends[piece]), _U(0)
                    if _U(ends[piece + 1]) - other == length:
                        while same < length and content[other + same] == content[used + same]:
                            same += _ONE
                    piece = piece if same == length else -1
                slot = slot + _ONE & last_slot
            if piece < 0:
                if count == len(is_rough):
                    return -1
                piece, count = count, count + 1
                table[slot] = count
                keys[piece] = key
                is_rough[piece] = rough
                ends[count] = used + length
            ids[found] = piece
            found += 1
        starts[row + 1] = found
    return count


@numba.njit(cache=True, nogil=True)
def _whole_chunk(
    data: Array, start: np.uint64, row_end: np.uint64, content: Array, used: np.uint64
) -> tuple[np.uint64, ...]:
    """Copy it to `content`, and give its end, length and key.

    A link's path gives no word and would make each link a new piece, so it is left out.
    """
    end, is_ascii = start, True
    while end < row_end and _KINDS[data[end]] != _SPACE:
        is_ascii &= _KINDS[data[end]] != _WIDE
        end += _ONE
    key, length, is_link = _U(0), _U(0), is_ascii
    for byte in data[start:end]:
        if length < len(_LINK):
            is_link &= byte == _LINK[length]
        elif is_link and byte in _PATH:
            break
        content[used + length] = byte
        key, length = (key ^ _U(byte)) * _GOLDEN, length + _ONE
    return end, length, key
