"""Text to words. The patterns run once for each distinct piece that is not a plain word."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scaleda.arrays.ragged import Ragged
from scaleda.arrays.strings import replace_all
from scaleda.text import scanner
from scaleda.text.markup import plain_text

VERSION = 2  # raise it with any change of the words. A model keeps the version that it had.
_LONGEST_WORD = 40

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]\pM*"
_REWRITES = (
    (r"[\x{2018}\x{2019}\x{02BC}]", "'"),
    (r"[\x{00AD}\x{200C}\x{200D}\x{FE0F}]", ""),  # invisible, and inside words
    (r"https?://(?:www\.)?([^/?#]*).*", r" \1"),  # of a link, only the host says anything
    (r"([\pL\pN])@", r"\1 "),  # an address, not a mention
    (r"(\p{So})", r" \1 "),  # each emoji is a word
    (r"[^\pL\pM\pN\p{So}'@_]+", " "),
    (r"['@_]+(?:\s|$)", " "),
    (r"(?:^|\s)['_]+", " "),
    (r"'s(?:\s|$)", " "),
)
_ELIDED = "[cdjlmnst]|qu|jusqu|lorsqu|puisqu|un|all|dall|dell|nell|sull|quell|quest"
_SINCE_2 = (
    (r"[\x{064B}-\x{0652}\x{0670}\x{0640}]", ""),  # Arabic's vowel marks and its filler
    (rf"(^|[^\pL\pM\pN'’])({_ELIDED})['’]([aeiouyhàâèéêëîïôœùû])", r"\1\2 \3"),
)
# Greek capitals have no accents and no final sigma, so small letters lose theirs.
_GREEK = (
    (r"(\p{Greek})\pM+", r"\1"),
    *zip("ά έ ή [ίϊΐ] ό [ύϋΰ] ώ ς".split(), "αεηιουωσ", strict=True),
)
_PAIRS = (  # scripts without spaces: ABC becomes A AB BC C
    (f"((?:{_UNSPACED})+)", r" \1 "),
    (f"({_UNSPACED})", r"\1 \1"),
)


@dataclass(frozen=True)
class Tokens:
    """The words of each text, in order, as positions in a dictionary of their own."""

    indices: Ragged
    dictionary: pa.Array

    def to_arrow(self) -> pa.ListArray:
        """The words as an Arrow column of lists, with their dictionary."""
        words = pa.DictionaryArray.from_arrays(self.indices.values, self.dictionary)
        return pa.ListArray.from_arrays(self.indices.offsets.astype("int32"), words)


def visible_text(texts: pa.Array, version: int) -> pa.Array:
    """The texts as this version of the tokeniser sees them: from version 2, without markup."""
    return plain_text(texts) if version > 1 else texts


def tokenise(texts: pa.Array, version: int = VERSION) -> Tokens:
    """Split each text into lower-case words. docs/formats.md gives the rules."""
    by_text, distinct, is_rough = scanner.cut(visible_text(texts, version))
    chunks = _split(distinct.filter(is_rough))  # at spaces beyond ASCII
    cleaned = pc.utf8_lower(pc.utf8_normalize(chunks.dictionary, "NFKC"))
    mended = _split(_rewrite(cleaned, version))
    plain = distinct.filter(~is_rough)
    words = pa.concat_arrays([plain, mended.dictionary]).dictionary_encode()

    of_rough = mended.indices.expand(chunks.indices)
    offsets = np.append(np.arange(len(plain)), len(plain) + of_rough.offsets)
    numbers = words.indices.to_numpy()[
        np.append(np.arange(len(plain)), len(plain) + of_rough.values)
    ]
    lengths = pc.utf8_length(words.dictionary).to_numpy()
    is_word = (lengths > 0) & (lengths <= _LONGEST_WORD)
    places = np.where(is_rough, len(plain) + is_rough.cumsum(), (~is_rough).cumsum()) - 1
    by_piece = Ragged(offsets, numbers).filter(is_word[numbers]).take(places)
    return Tokens(by_piece.expand(by_text), words.dictionary.cast(pa.string()))


def _rewrite(chunks: pa.Array, version: int) -> pa.Array:
    wide = chunks.filter(pc.invert(pc.string_is_ascii(chunks)))

    def if_found(script: str, rewrites: tuple[tuple[str, str], ...]) -> tuple[tuple[str, str], ...]:
        return rewrites if pc.any(pc.match_substring_regex(wide, script)).as_py() else ()

    folds = _SINCE_2 + if_found(r"\p{Greek}", _GREEK) if version > 1 else ()
    return replace_all(chunks, folds + _REWRITES + if_found(_UNSPACED, _PAIRS))


def _split(texts: pa.Array) -> Tokens:
    # After a space at the end of a text, Arrow reads one byte more. The last text needs one too.
    lists = pc.utf8_split_whitespace(pa.concat_arrays([texts, pa.array(["."], texts.type)]))[:-1]
    encoded = lists.flatten().dictionary_encode()
    offsets = lists.offsets.to_numpy().astype("int64")
    return Tokens(Ragged(offsets, encoded.indices.to_numpy()), encoded.dictionary)
