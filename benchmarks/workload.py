"""Seeded tweets in the shape of the paper's Twitter data, as texts or as 300-d vectors.

Authors have 40 items on average, with a heavy tail, and are spread over all files as in a stream.
An author has one of 300 topics as their label and two side interests.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from scaleda.arrays.ragged import offsets_from_lengths

TOPICS, LENGTH, PER_AUTHOR = 300, 300, 40
WORDS, TOPIC_WORDS = 300_000, 2_000
FILE_ITEMS = 50_000
COLUMNS = {
    kind: {column: column, "group": "author", "id": "id", "label": "author_topic"}
    for kind, column in (("texts", "text"), ("vectors", "vector"))
}
# The paper's perceptron. For so many topics the default is a linear layer, which is less work.
HIDDEN = {"texts": [], "vectors": [256, 128]}
_SYLLABLES = np.array([c + v for c in "bcdfghjklmnprstvwz" for v in "aeiou"])
_FORMS = {"{}": 0.8, "{}.": 0.04, "{},": 0.04, "{}!": 0.02, "#{}": 0.02, "{}’s": 0.01, "^": 0.07}


def write(folder, kind, items, seed=0):
    """Parquet files in `folder`, unless they are there. Every seed has the same topics."""
    if not (folder / "_SUCCESS").exists():
        folder.mkdir(parents=True, exist_ok=True)
        for number, table in enumerate(tables(kind, items, seed)):
            pq.write_table(table, folder / f"{number:03}.parquet", use_dictionary=False)
        (folder / "_SUCCESS").touch()
    return folder


def tables(kind, items, seed=0):
    random, authors = np.random.default_rng(seed + 1), items // PER_AUTHOR
    weights = np.minimum(1 + random.pareto(1.5, authors), 250)  # about Twitter's 3,200 a timeline
    sizes = 1 + random.multinomial(items - authors, weights / weights.sum())
    owners = random.permutation(np.repeat(np.arange(authors), sizes))
    interests = random.integers(TOPICS, size=(authors, 3))
    names = pa.array([f"topic{k:03}" for k in range(TOPICS)])
    content = {"texts": _Texts, "vectors": _Vectors}[kind](np.random.default_rng(0))
    for start in range(0, items, FILE_ITEMS):
        author = owners[start : start + FILE_ITEMS]
        topic = interests[author, random.choice(3, len(author), p=[0.6, 0.25, 0.15])]
        yield pa.table(
            {
                "id": (seed << 40) + start + np.arange(len(author)),
                "author": (seed << 40) + author,
                "author_topic": names.take(interests[author, 0]),
                "item_topic": names.take(topic),
                kind[:-1]: content(topic, random),
            }
        )


class _Vectors:
    def __init__(self, random):
        self._centres = 0.15 * random.standard_normal((TOPICS, LENGTH), np.float32)

    def __call__(self, topics, random):
        vectors = self._centres[topics] + random.standard_normal((len(topics), LENGTH), np.float32)
        return pa.FixedSizeListArray.from_arrays(vectors.ravel(), LENGTH)


class _Texts:
    """14 words on average, by Zipf's law, a fifth of them from the topic's own list."""

    def __init__(self, random):
        digits = np.arange(WORDS)[:, None] // len(_SYLLABLES) ** np.arange(3)
        parts = np.where((digits > 0) | (np.arange(3) == 0), _SYLLABLES[digits % 90], "")
        words = list(map("".join, parts.tolist()))
        forms = [w.title() if form == "^" else form.format(w) for form in _FORMS for w in words]
        self._forms = pa.array(forms)
        self._lists = 200 + _zipf(WORDS - 200, (TOPICS, TOPIC_WORDS), random, flatness=2_000)

    def __call__(self, topics, random):
        lengths = 2 + random.poisson(12, len(topics))
        owners = np.repeat(topics, lengths)
        own = self._lists[owners, _zipf(TOPIC_WORDS, len(owners), random)]
        words = np.where(random.random(len(owners)) < 0.2, own, _zipf(WORDS, len(owners), random))
        forms = random.choice(len(_FORMS), len(words), p=list(_FORMS.values()))
        lists = pa.ListArray.from_arrays(
            offsets_from_lengths(lengths), self._forms.take(forms * WORDS + words)
        )
        links = pa.array(random.integers(10**9, size=len(topics))).cast(pa.string())
        links = pc.binary_join_element_wise(" https://t.co/", links, "")
        links = pc.if_else(random.random(len(topics)) < 0.2, links, "")
        return pc.binary_join_element_wise(pc.binary_join(lists, " "), links, "")


def _zipf(count, size, random, flatness=2):
    """Ranks below `count`, with a probability of about 1 / (rank + flatness)."""
    return (flatness * ((1 + count / flatness) ** random.random(size) - 1)).astype(np.int64)
