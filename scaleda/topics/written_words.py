"""Cutting texts into words as people wrote them, with their capitals, dots and hyphens."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scaleda.arrays.dense import Array, to_mask
from scaleda.arrays.ragged import Ragged, segment_ids
from scaleda.text.markup import plain_text

# Of these scripts each character is a word, since nothing marks where their real words end.
_UNSPACED = r"\p{Han}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_KATAKANA, _HIRAGANA = r"[\p{Katakana}ー]+", r"\p{Hiragana}+"
_LETTERS = rf"[^\PL{_UNSPACED}\p{{Katakana}}\p{{Hiragana}}ー]"
_RUN = rf"(?:{_LETTERS}|\pN)(?:{_LETTERS}|[\pM\pN_\x{{200C}}\x{{200D}}])*"
_SIGNED = r"\b[A-Za-z](?:\+\+|#)"  # such as C++
_WORD = rf"{_SIGNED}|[{_UNSPACED}]\pM*|{_KATAKANA}|(?:{_LETTERS}\.){{2,}}|{_RUN}(?:[-'’&.]{_RUN})*"
_NO_WORD = r"\S*://\S*|www\.\S*|[\w.+-]*@[\w.-]+"  # links, addresses and mentions


@dataclass(frozen=True)
class WrittenWords:
    """The words of some texts, end to end: M words in W spellings, which make U distinct words.

    Whatever else stands in a text, such as a comma or a link, is a word that no phrase can hold.
    """

    rows: Array  # (M,) the text of each
    spellings: Array  # (M,) positions in `dictionary`
    ids: Array  # (M,) the same whatever the case
    dictionary: pa.Array  # (W,)
    folded: pa.Array  # (U,) in lower case
    is_inner: Array  # (U,) it may stand inside a phrase
    is_edge: Array  # (U,) it may also begin or end one, as a stop word may not
    is_unspaced: Array  # (U,) it is one character of a script without spaces

    @classmethod
    def of(cls, texts: pa.Array, stop_words: pa.Array) -> "WrittenWords":
        """Cut texts. The patterns run once for each distinct piece between two spaces."""
        by_text, pieces = _split(pc.replace_substring(plain_text(texts), "\n", " | "))
        pieces = pc.replace_substring_regex(pieces, _NO_WORD, " | ")
        pieces = pc.replace_substring_regex(pieces, r"['’][sS]\b|^(?i:[cdjlmnst]|qu)['’]", " | ")
        by_piece, dictionary = _split(pc.replace_substring_regex(pieces, f"({_WORD})", r" \1 "))
        words = by_piece.expand(by_text)
        encoded = pc.replace_substring(pc.utf8_lower(dictionary), "’", "'").dictionary_encode()
        folded = encoded.dictionary

        def matches(pattern: str) -> Array:
            return to_mask(pc.match_substring_regex(folded, pattern))

        is_unspaced = matches(f"^[{_UNSPACED}]") & matches(r"^\pL")
        is_long = matches(r"\pL.*[\pL\pM+#]") & ~matches(r"^\d+(st|nd|rd|th|am|pm)$|.{41}")
        is_inner = is_unspaced | (is_long & matches(f"^(?:{_WORD}|{_HIRAGANA})$"))
        is_stop = to_mask(pc.is_in(folded, stop_words)) | matches(f"^({_HIRAGANA}|[的是])$")
        ids = encoded.indices.to_numpy()[words.values]
        flags = is_inner, is_inner & ~is_stop, is_unspaced
        return cls(segment_ids(words.offsets), words.values, ids, dictionary, folded, *flags)

    def spelling(self, starts: Array, length: int) -> str:
        """The commonest way of writing the phrase that stands at each of `starts`."""
        found = self.spellings[starts[:, None] + np.arange(length)]
        ways, counts = np.unique(found, axis=0, return_counts=True)
        words = self.dictionary.take(ways[counts.argmax()]).to_pylist()
        is_unspaced = self.is_unspaced[self.ids[starts[0] : starts[0] + length]].any()
        return ("" if is_unspaced else " ").join(words)


def _split(texts: pa.Array) -> tuple[Ragged, pa.Array]:
    """Each text's parts between spaces, as positions among the distinct ones, and those."""
    lists = pc.split_pattern_regex(texts, r"[\s\pZ]+")
    encoded = lists.flatten().dictionary_encode()
    parts = Ragged(lists.offsets.to_numpy().astype(np.int64), encoded.indices.to_numpy())
    is_empty = to_mask(pc.equal(encoded.dictionary, ""))
    return parts.filter(~is_empty[parts.values]), encoded.dictionary
