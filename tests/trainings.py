"""A training of every model, kind of item and kind of loss."""

from tests.corpora import CORPORA, REVIEWS, TOPICS
from tests.support import make_dataset, prepare

WITH_PARENTS = [{"topic": topic, "parent": topic[0]} for topic in TOPICS]
TRAININGS = [
    *(("logistic-lda", corpus, {"label": "topic"}, {}) for corpus in CORPORA),
    *(("logistic-lda", corpus, {}, {"topics": 4}) for corpus in CORPORA),
    ("logistic-lda", "tweets", {"item_label": "own_topic"}, {"warm_up": 0}),
    ("logistic-lda", "documents", {"label": "topic"}, {"items": "words"}),
    ("logistic-lda", "tweets", {"label": "topic"}, {"ngrams": True}),
    ("logistic-lda", "reviews", {"label": "tags"}, {}),
    ("logistic-lda", "reviews", {"label": "rating"}, {}),
    ("logistic-lda", "tweets", {}, {"topics": 4, "seed_words": {"sky": ["orbit"]}}),
    ("logistic-lda", "tweets", {"label": "topic"}, {"pooling": True, "balance_classes": True}),
    ("logistic-lda", "tweets", {"label": "topic"}, {"other": True, "topics": 6}),
    ("logistic-lda", "documents", {}, {"topics": 4, "hidden": [8], "word_dropout": 0.3}),
    ("logistic-lda", "documents", {"label": "topic"}, {"taxonomy": WITH_PARENTS}),
    ("logistic-lda", "tweets", {"label": "topic"}, {"taxonomy": WITH_PARENTS, "ngrams": False}),
    ("lda", "documents", {}, {"topics": 4}),
    ("lda", "tweets", {"label": "topic"}, {}),
    ("gsm", "documents", {}, {"normalisation": "batch"}),
    ("tam", "tweets", {"label": "topic"}, {}),
    ("tam", "reviews", {"label": "tags"}, {}),
    ("tam", "reviews", {"label": "rating"}, {}),
]


def job_of(training, folder, **more):
    model, corpus, labels, settings = training
    make, columns = CORPORA.get(corpus, REVIEWS)
    return prepare(make_dataset(make(), folder, **columns, **labels), model, **settings | more).job
