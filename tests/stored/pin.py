"""Pins a small trained model of every form, with all of its answers.

`python -m tests.stored.pin` writes the forms that `pinned/` lacks. Never rewrite one.
"""

from pathlib import Path

import pyarrow.parquet as pq

import scaleda
from tests.corpora import CORPORA, REVIEWS, pins

PINNED = Path(__file__).parent / "pinned"
_SMALL = {"epochs": 3, "typical_items": 0, "folds": 0}
_TAM = {"topics": 3, "topic_dimensions": 4, "topic_hidden": 4}
_GRU = _TAM | {"word_dimensions": 4, "gru_size": 4}


def captions(*arguments, **keywords):
    rows = pins(*arguments, **keywords)
    return rows.append_column("text", [[f"a {t} pin" for t in rows["own_topic"].to_pylist()]])


_CORPORA = CORPORA | {
    "reviews": REVIEWS,
    "captions": (captions, {"text": "text", "vector": "vector", "group": "author", "id": "id"}),
}
FORMS = {  # the estimator, the corpus, its label and the settings
    "word_vectors": ("LogisticLDA", "tweets", "topic", {"word_dimensions": 8}),
    "perceptron": (
        "LogisticLDA",
        "tweets",
        "topic",
        {"hidden": [8, 6], "word_dimensions": 3, "weighting": "counts"},
    ),
    "ngrams_and_other": ("LogisticLDA", "tweets", "topic", {"ngrams": True, "other": True}),
    "pooled": ("LogisticLDA", "tweets", "topic", {"ngrams": True, "pooling": True}),
    "discovered": ("LogisticLDA", "tweets", None, {"topics": 4}),
    "seeded": (
        "LogisticLDA",
        "tweets",
        None,
        {"topics": 4, "word_dimensions": 8, "seed_words": {"sky": ["orbit"], "food": ["oven"]}},
    ),
    "words_as_items": (
        "LogisticLDA",
        "documents",
        "topic",
        {"items": "words", "hidden": [8], "word_dimensions": 8},
    ),
    "whole_rows": ("LogisticLDA", "documents", "topic", {"items": "rows", "word_dimensions": 8}),
    "discovered_words": ("LogisticLDA", "documents", None, {"topics": 4}),
    "vectors": ("LogisticLDA", "pins", "topic", {"hidden": [8]}),
    "captions": ("LogisticLDA", "captions", "topic", {"word_dimensions": 8}),
    "tags": ("LogisticLDA", "reviews", "tags", {}),
    "ratings": ("LogisticLDA", "reviews", "rating", {}),
    "lda_documents": ("LDA", "documents", None, {"topics": 4}),
    "lda_texts": ("LDA", "tweets", "topic", {}),
    "gsm": ("GSM", "documents", None, _TAM | {"normalisation": "batch"}),
    "tam_classes": ("TAM", "tweets", "topic", _GRU),
    "tam_tags": ("TAM", "reviews", "tags", _GRU),
    "tam_ratings": ("TAM", "reviews", "rating", _GRU),
}


def new_rows(form):
    return _CORPORA[FORMS[form][1]][0](4, seed=1)


def answers(model, rows):
    """Both tables with every topic's share, and with explanations if the model has them."""
    try:
        return model.assign(rows, top="all", words=True, explain=True)
    except scaleda.ScaledaError:
        return model.assign(rows, top="all", words=True)


def pin(form):
    kind, corpus, label, settings = FORMS[form]
    make, columns = _CORPORA[corpus]
    model = getattr(scaleda, kind)(**_SMALL, **settings).fit(make(48), **columns, label=label)
    model.save(PINNED / form / "model")
    found = answers(model, new_rows(form))
    for table in ("groups", "items"):
        pq.write_table(getattr(found, table), PINNED / form / f"{table}.parquet")


if __name__ == "__main__":
    for name in FORMS:
        if not (PINNED / name).exists():
            pin(name)
