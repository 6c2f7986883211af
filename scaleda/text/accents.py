"""The key under which a vocabulary finds a word, whether or not it was typed with its accents."""

import unicodedata

import pyarrow as pa
import pyarrow.compute as pc

SINCE = 3  # the version of the tokeniser from which vocabularies have such keys
# Only Europe's letters are listed. In Vietnamese, most marks tell two common words apart.
_PLAIN = {code: unicodedata.normalize("NFD", chr(code))[0] for code in range(0xDF, 0x180)}
_PLAIN |= str.maketrans(
    dict(zip("ßæœıøłđșțё\u0307", [*"ss ae oe i o l d s t е".split(), ""], strict=True))
)
_MAY_CHANGE = r"[\x{DF}-\x{17F}șțё\x{307}]"


def without_accents(words: pa.Array) -> pa.Array:
    """Lower-case words as they are typed without special letters: `straße` gives `strasse`."""
    if not (are_marked := pc.match_substring_regex(words, _MAY_CHANGE)).true_count:
        return words
    plain = "\n".join(words.filter(are_marked).to_pylist()).translate(_PLAIN)
    return pc.replace_with_mask(words, are_marked, pa.array(plain.split("\n"), words.type))


def word_keys(words: pa.Array, version: int) -> pa.Array:
    """Equal for the words that count as one, under this `version` of the tokeniser."""
    return without_accents(words) if version >= SINCE else words
