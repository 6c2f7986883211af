"""Text to words. The patterns run once for each distinct piece that is not a plain word.

Text is normalised (NFKC) and lower-cased. A word is a run of letters, marks, digits, `_` and inner
apostrophes. A possessive `'s` and the `#` of a tag are dropped, `@name` stays, each emoji is a
word, and scripts without spaces give character pairs.

Version 2 drops markup, Greek accents and Arabic vowel marks, and reads `l'école` as two words.
Version 3 reads an emoticon as its emoji, keeps the signs of `C++` and `C#`, and makes a link the
words of its host. A model keeps the version that it was trained with.
"""

from dataclasses import dataclass
from functools import partial

import numba
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex

from scaleda.arrays.dense import Array
from scaleda.arrays.ragged import Ragged
from scaleda.text import scanner
from scaleda.text.markup import plain_text

VERSION = 3  # raise it with any change of the words. A model keeps the version that it had.
_LONGEST_WORD, _ASCII = 40, bytes(range(128))
_Rewrites = tuple[tuple[regex.Pattern[str], str], ...]


def _compiled(*rewrites: tuple[str, str]) -> _Rewrites:
    """They read many pieces at once, one to a line, and so must keep every line break."""
    return tuple((regex.compile(pattern, regex.MULTILINE), new) for pattern, new in rewrites)


_WIDE_SPACE, _GREEK = regex.compile(r"[\p{Z}\x85]"), regex.compile(r"\p{Greek}")
_UNSPACED = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]\pM*"
)
_JOINTS = _compiled(
    (r"[\u2018\u2019\u02BC]", "'"),
    (r"[\u00AD\u200C\u200D\uFE0F]", ""),  # invisible, and inside words
    (r"https?://(?:www\.)?([^/?#\t\n]*)[^\t\n]*", r" \1"),  # of a link, only the host says anything
    (r"@(?<=[\pL\pN]@)", " "),  # an address, not a mention
)
_NO_LETTERS = r"[^\pL\pM\pN\p{So}'@_\n]+"
_MARKS_BEFORE_3 = _compiled((r"\p{So}", r" \g<0> "), (_NO_LETTERS, " "))  # each emoji is a word
_ENDS = _compiled(
    (r"['@_](?<!['@_].)['@_]*+(?: |$)", " "),
    (r"['_](?<!\S.)['_]*", " "),
    (r"'s(?: |$)", " "),
)
_SHORTENERS = r"t\.co|bit\.ly|ow\.ly|buff\.ly|goo\.gl|dlvr\.it|ift\.tt|lnkd\.in|tinyurl\.com"
_HOSTS = _compiled(  # a shortener says nothing, and nor does an ending such as .co.uk
    (rf"https?://(?:{_SHORTENERS})(?![\w.-])[^\t\n]*", " "),
    (r"(https?://[\w.-]*?)(?:\.com?)?\.[a-z]{2,6}(?![\w-]|\.\w)", r"\1"),
)
_EMOTICONS = {
    "🙂": r":-?\)+",
    "🙁": r":-?\(+",
    "😉": r"(?<!\S);-?\)+",
    "😢": r":'\(+",
    "😀": r"(?<!\S):-?d(?!\S)",
    "😛": r"(?<!\S):-?p(?!\S)",
    "😕": r"(?<!\S):-?/(?!\S)",
    "❤": r"(?<!\S)<3(?!\S)",
}
_SIGNED = r"(?<![\pL\pM\pN'@_])[a-z](?:\+\+|#)"  # such as C++ and C#
_MARKS = _compiled(
    *((rf"{pattern}(?![\pL\pN])", emoji) for emoji, pattern in _EMOTICONS.items()),
    (r"\p{So}", r" \g<0> "),
    (rf"{_SIGNED}(?![\pL#+])", r"\g<0> "),
    (rf"{_SIGNED}(?= )(*SKIP)(*FAIL)|{_NO_LETTERS}", " "),
)
_ELIDED = "[cdjlmnst]|qu|jusqu|lorsqu|puisqu|un|all|dall|dell|nell|sull|quell|quest"
_SINCE_2 = _compiled(
    (r"[\u064B-\u0652\u0670\u0640]", ""),  # Arabic's vowel marks and its filler
    (rf"['’](?=[aeiouyhàâèéêëîïôœùû])(?<=(?<![\pL\pM\pN'’])(?:{_ELIDED}).)", " "),
)
# Greek capitals have no accents and no final sigma, so small letters lose theirs.
_GREEK_FOLDS = _compiled(
    (r"(\p{Greek})\pM+", r"\1"),
    *zip("ά έ ή [ίϊΐ] ό [ύϋΰ] ώ ς".split(), "αεηιουωσ", strict=True),
)
_PAIRS = _compiled(  # scripts without spaces: ABC becomes A AB BC C
    (f"(?:{_UNSPACED.pattern})+", r" \g<0> "),
    (_UNSPACED.pattern, r"\g<0> \g<0>"),
)


@dataclass(frozen=True)
class Tokens:
    """The words of each text, in order, as positions in a dictionary of their own."""

    indices: Ragged
    dictionary: pa.Array

    def to_arrow(self) -> pa.ListArray:
        """The words as an Arrow column of lists, with their dictionary."""
        dictionary = self.dictionary.cast(pa.string())
        words = pa.DictionaryArray.from_arrays(self.indices.values, dictionary)
        return pa.ListArray.from_arrays(self.indices.offsets.astype("int32"), words)

    def rows_holding(self, weights: Array) -> Array:
        """For each word of the dictionary, the total of the `weights` of the rows that hold it."""
        arrays = self.indices.offsets, self.indices.values, weights.astype(np.int64)
        return _count_once(*arrays, len(self.dictionary))


def visible_text(texts: pa.Array, version: int) -> pa.Array:
    """The texts as this version of the tokeniser sees them: from version 2, without markup."""
    return plain_text(texts) if version > 1 else texts


def tokenise(texts: pa.Array, version: int = VERSION) -> Tokens:
    """Split each text into lower-case words."""
    return tokenise_visible(visible_text(texts, version), version)


def tokenise_visible(texts: pa.Array, version: int) -> Tokens:
    """`tokenise`, for a result of `visible_text`."""
    return Tokens(*scanner.scan(texts, partial(_mend, version=version), _LONGEST_WORD))


def _mend(lines: str, version: int) -> str:
    """Tabs mark the spaces beyond ASCII, at which a link ends."""
    folds, pairs = _SINCE_2 if version > 1 else (), _PAIRS[:0]
    if lines.isascii():
        lines = lines.lower()
    else:
        whole = pa.scalar(_WIDE_SPACE.sub("\t", lines), pa.large_string())
        lines = pc.utf8_lower(pc.utf8_normalize(whole, "NFKC")).as_py()
        wide = lines.encode().translate(None, _ASCII).decode()
        folds += _GREEK_FOLDS if folds and _GREEK.search(wide) else ()
        pairs = _PAIRS if _UNSPACED.search(wide) else ()
    rules = _HOSTS + _JOINTS + _MARKS if version > 2 else _JOINTS + _MARKS_BEFORE_3
    for pattern, replacement in folds + rules + _ENDS + pairs:
        lines = pattern.sub(replacement, lines)
    return lines


@numba.njit(cache=True, nogil=True)
def _count_once(offsets: Array, words: Array, weights: Array, size: int) -> Array:
    totals, latest = np.zeros(size, np.int64), np.full(size, -1, np.int64)
    for row in range(len(weights)):
        for word in words[offsets[row] : offsets[row + 1]]:
            totals[word] += weights[row] * (latest[word] != row)
            latest[word] = row
    return totals
