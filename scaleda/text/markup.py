"""A text as a reader sees it: without HTML tags, entities or line breaks written as `\\n`."""

import html

import numba
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scaleda.arrays.dense import Array
from scaleda.arrays.hashing import buffers
from scaleda.arrays.strings import replace_all

# Only HTML's own names count as tags, so that `List<T>` and `vector<string>` keep their words.
_INLINE = "b i u s em strong span font small big sub sup mark abbr code tt del ins strike wbr"
_BLOCK = """
    a p br hr div pre blockquote q cite ul ol li dl dt dd h[1-6] table thead tbody tfoot tr td th
    caption col colgroup img figure figcaption picture source video audio iframe html head body
    title meta link section article header footer nav aside main center details summary button form
    input label select option kbd time o:p
"""
_ATTRIBUTE = r"""[\w:.-]+\s*=\s*(?:"[^"]*"|'[^']*'|\\"[^"]*"|[^\s<>]+)"""
_PATH = r"\b[A-Za-z]:\\\S*|(?:^|\s)(?:\.{1,2}\\|\\\\\w|%\w+%\\)\S*"
_LATEX = r"\\n(?:u|abla|eq|ewline|oindent)\b"


def _tag(names: str) -> str:
    either = "|".join([*names.split(), *names.upper().split()])
    return rf"</?(?:{either})(?:(?:\s+[\w-]+)*\s+{_ATTRIBUTE})*(?:\s+[\w-]+\s*/)?\s*/?>"


_TAGS = (
    (r"(?is)<!--.*?-->|<!doctype[^>]*>|<script\b.*?</script>|<style\b.*?</style>", " "),
    (_tag(_INLINE), ""),
    (_tag(_BLOCK), " "),
)
_BREAKS = (
    (r"(?:\\r)?\\n([A-Z\\])", r" \1"),  # even after "Q:", which could be a drive
    (rf"({_PATH}|{_LATEX})|(?:\\r)?\\n", r"\1 "),
)
# A text without a match of one of these is spared that step.
_MARKS = r"<(?:!|/?[A-Za-z][\w:]*[\s/>]|(?i:script|style)\b)", r"\\n", r"&#?\w+;"
_FIRST_BYTES = tuple(np.frombuffer(b"<\\&", np.uint8))


def plain_text(texts: pa.Array) -> pa.Array:
    """The texts without markup. Only those that may hold some are looked at closely."""
    if not len(marked := np.flatnonzero(_has_marks(*buffers(texts)))):
        return texts
    cleaned = texts.take(marked)
    for mark, clean in zip(_MARKS, (_without_tags, _without_breaks, _unescaped), strict=True):
        if (has_mark := pc.match_substring_regex(cleaned, mark)).true_count:
            cleaned = pc.replace_with_mask(cleaned, has_mark, clean(cleaned.filter(has_mark)))
    places = np.arange(len(texts))
    places[marked] = len(texts) + np.arange(len(marked))
    return pa.concat_arrays([texts, cleaned]).take(places)


@numba.njit(cache=True, nogil=True)
def _has_marks(data: Array, offsets: Array) -> Array:
    found, (tag, escape, entity) = np.zeros(len(offsets) - 1, np.bool_), _FIRST_BYTES
    for row in range(len(found)):
        text, is_there = data[offsets[row] : offsets[row + 1]], False
        for at in range(len(text)):
            is_there |= (text[at] == tag) | (text[at] == escape) | (text[at] == entity)
        found[row] = is_there
    return found


def _without_tags(texts: pa.Array) -> pa.Array:
    return replace_all(texts, _TAGS)


def _without_breaks(texts: pa.Array) -> pa.Array:
    return replace_all(texts, _BREAKS)


def _unescaped(texts: pa.Array) -> pa.Array:
    """Each distinct entity is decoded once. A NUL cuts a text around its entities."""
    marked = replace_all(texts, ((r"&(?:amp;)+(#?\w+;)", r"&\1"), (r"&#?\w+;", "\0\\0\0")))
    parts = pc.split_pattern(marked, "\0")
    pieces = parts.flatten()
    is_entity = pc.match_substring_regex(pieces, r"^&#?\w+;$")
    entities = pieces.filter(is_entity).dictionary_encode()
    decoded = pa.array(map(html.unescape, entities.dictionary.to_pylist()), texts.type)
    pieces = pc.replace_with_mask(pieces, is_entity, decoded.take(entities.indices))
    return pc.binary_join(
        pa.ListArray.from_arrays(parts.offsets, pieces), pa.scalar("", texts.type)
    )
