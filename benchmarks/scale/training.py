"""The time to a good model of `20news`, with labels and without. scaleda starts from raw text."""

import numpy as np
import pyarrow as pa
import yaml
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import normalized_mutual_info_score as nmi
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import scaleda
from benchmarks.harness import Table, percent, timed, tokens
from scaleda.estimators import saved_model

SUPERVISED, UNSUPERVISED = "Training with labels", "Training without labels"
TOPICS, WORDS = 50, 2000
QUICK = {"epochs": 1, "validation": 0}  # chosen with --validation


def _quick(bench):
    pairs = (pair.split("=") for pair in bench.options.set)
    return QUICK | {key: yaml.safe_load(value) for key, value in pairs}


def supervised(bench):
    train, test = bench.frames("20news")
    table = Table(SUPERVISED, "Seconds", "Accuracy")
    scaleda.LogisticLDA(epochs=1).fit(train.text[:1000], train.label[:1000])  # loads the kernels
    for seed in bench.seeds:
        models = {
            "scikit-learn's SVM": make_pipeline(TfidfVectorizer(sublinear_tf=True), LinearSVC()),
            "scaleda, quick": scaleda.LogisticLDA(seed=seed, **_quick(bench)),
        }
        if not bench.options.set:
            models["scaleda, defaults"] = scaleda.LogisticLDA(seed=seed, ngrams=False)
        for row, model in models.items():
            seconds, _ = timed(lambda: model.fit(train.text, train.label))  # noqa: B023
            table.add(row, seconds, percent(model.predict(test.text) == test.label))
    return [table]


def unsupervised(bench):
    """The peers get scaleda's words and vocabulary, and are not timed for tokenising."""
    train, test = bench.frames("20news")
    table = Table(UNSUPERVISED, "Seconds", "NMI", digits=(1, 3))
    scaleda.LogisticLDA(5, epochs=1).fit(train.text[:1000])
    for row, settings in (("scaleda, quick", _quick(bench)), ("scaleda, defaults", {})):
        model = scaleda.LogisticLDA(TOPICS, vocabulary_size=WORDS, **settings)
        seconds, _ = timed(lambda: model.fit(train.text))  # noqa: B023
        table.add(row, seconds, nmi(test.label, model.predict(test.text)))
    known, new = in_words(model, train), [words or ["0"] for words in in_words(model, test)]
    for row, peer in (("tomotopy", _tomotopy), ("gensim", _gensim), ("Spark MLlib", _mllib)):
        seconds, mixes = peer([words for words in known if words], new)
        table.add(row, seconds, nmi(test.label, np.argmax(mixes, 1)))
    return [table]


def in_words(model, rows):
    """Each text as the numbers of the words that the model knows."""
    empty = pa.nulls(len(rows))
    columns = {"key": np.zeros(len(rows), int), "label": empty, "item_label": empty}
    table = pa.table(columns | {"text_0": pa.array(rows.text)})
    return tokens(saved_model(model).featuriser.encode(table).inputs["words"])


def gibbs(documents, sweeps):
    import tomotopy

    lda = tomotopy.LDAModel(k=TOPICS, seed=0)
    for words in filter(None, documents):
        lda.add_doc(words)
    lda.train(sweeps, workers=1)
    return lda


def _tomotopy(known, new):
    seconds, lda = timed(lambda: gibbs(known, sweeps=500))
    return seconds, lda.infer([lda.make_doc(words) for words in new], workers=1)[0]


def _gensim(known, new):
    from gensim.corpora import Dictionary
    from gensim.models import LdaModel

    words = Dictionary(known)
    corpus, unseen = (list(map(words.doc2bow, documents)) for documents in (known, new))
    choices = {"passes": 5, "eval_every": None, "random_state": 0}
    seconds, lda = timed(lambda: LdaModel(corpus, TOPICS, words, **choices))
    return seconds, lda.inference(unseen)[0]


def _mllib(known, new):
    """Online LDA for five passes, on one partition. Spark's start is not timed."""
    from pyspark.ml.clustering import LDA
    from pyspark.ml.feature import CountVectorizer

    from scaleda.integrations.spark.session import session

    with session() as spark:
        tables = (pa.table({"words": documents}) for documents in (known, new))
        frames = [spark.createDataFrame(table).coalesce(1) for table in tables]
        counter = CountVectorizer(inputCol="words", outputCol="features").fit(frames[0])
        corpus, unseen = (counter.transform(frame).select("features").cache() for frame in frames)
        corpus.count()
        seconds, lda = timed(lambda: LDA(k=TOPICS, maxIter=100, seed=0).fit(corpus))
        return seconds, [row.topicDistribution.toArray() for row in lda.transform(unseen).collect()]
