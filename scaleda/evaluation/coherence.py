"""How readable topics are: NPMI coherence and diversity of their top words."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse

from scaleda.arrays.dense import Array
from scaleda.arrays.ragged import Ragged

COHERENCE_WORDS, DIVERSITY_WORDS = 10, 25
PROTOCOL = {
    "npmi": (
        f"Mean over topics and over pairs of their {COHERENCE_WORDS} top words. Probabilities are "
        "shares of the evaluated rows that hold a word, or both, anywhere. A pair that never "
        "stands together, as when a word is absent, scores -1; one that is in every row scores 1."
    ),
    "diversity": f"Distinct words among every topic's {DIVERSITY_WORDS} top words, as a share.",
}
TopWords = Sequence[Sequence[str]]


@dataclass(frozen=True)
class Cooccurrence:
    """Counts for the top words of some topics."""

    together: scipy.sparse.csr_array  # (W, W) rows that hold both; on the diagonal, the one
    rows: int

    @classmethod
    def count(cls, topics: TopWords, texts: Ragged, dictionary: pa.Array) -> "Cooccurrence":
        """`texts` are positions in `dictionary`."""
        words = _words(topics)
        places = pc.index_in(dictionary, pa.array(words, pa.string())).fill_null(-1).to_numpy()
        found = Ragged(texts.offsets, places[texts.values]).filter(places[texts.values] >= 0)
        present = scipy.sparse.csr_array(
            (np.ones(len(found.values), np.int64), found.values, found.offsets),
            (len(texts), len(words)),
        )
        present.sum_duplicates()
        present.data[:] = 1
        return cls((present.T @ present).tocsr(), len(texts))

    def __add__(self, other: "Cooccurrence") -> "Cooccurrence":
        return Cooccurrence(self.together + other.together, self.rows + other.rows)

    def npmi(self, topics: TopWords) -> list[float]:
        """Each topic's coherence; -1 if it has fewer than two words."""
        places = {word: place for place, word in enumerate(_words(topics))}
        chosen = ([places[word] for word in topic[:COHERENCE_WORDS]] for topic in topics)
        return [
            _npmi(self.together[top][:, top].toarray() / self.rows) if len(top) > 1 else -1.0
            for top in chosen
        ]


def _words(topics: TopWords) -> list[str]:
    return sorted({word for topic in topics for word in topic[:COHERENCE_WORDS]})


def _npmi(shares: Array) -> float:
    first, second = np.triu_indices(len(shares), 1)
    both, alone = shares[first, second], np.diag(shares)
    with np.errstate(divide="ignore", invalid="ignore"):
        scores = np.log(both / (alone[first] * alone[second])) / -np.log(both)
    return float(np.select([both == 0, both == 1], [-1, 1], scores).mean())


def diversity(topics: TopWords) -> float:
    """The share of distinct words among all the topics' top words."""
    words = [word for topic in topics for word in topic[:DIVERSITY_WORDS]]
    return len(set(words)) / max(1, len(words))
