"""From raw strings to topics, beside fastText, scikit-learn and tomotopy."""

import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import normalized_mutual_info_score as nmi
from sklearn.naive_bayes import ComplementNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import scaleda
from benchmarks import harness, workload
from benchmarks.harness import Table, percent, race, timed
from benchmarks.scale.training import gibbs, in_words

ITEMS, DOCUMENTS = "Scoring short texts", "Scoring documents"
_LEAST_ROWS = 100_000
_START = "import sys, scaleda; scaleda.load(sys.argv[1]).assign({'text': ['a'], 'author': [1]})"


def run(bench):
    names = {"author_id": "author", "title": "text", "author_label": "label", "paper_label": "own"}
    authors = [rows.rename(columns=names) for rows in bench.frames("authors")]
    names = {"author_topic": "label", "item_topic": "own"}
    tweets = [
        pa.concat_tables(workload.tables("texts", items, seed)).to_pandas().rename(columns=names)
        for seed, items in enumerate((200_000, _LEAST_ROWS))
    ]
    table = Table(ITEMS, "Items/s", "scaleda's lead", "Item accuracy", digits=(0, 1, 1))
    starts = Table("Start-up of scoring", "Seconds")
    for name, (train, test), linear in (
        ("authors", authors, LinearSVC(C=0.3)),
        ("workload", tweets, ComplementNB()),  # an SVM for each of 300 labels takes too long
    ):
        model = scaleda.LogisticLDA(validation=0).fit(
            train, text="text", group="author", label="label"
        )
        model.save(folder := bench.path())
        rows = _repeated(test)
        results = race(_contestants(bench, model, folder, linear, train, rows))
        for row, (seconds, guesses) in results.items():
            accuracy = None if guesses is None else percent(np.asarray(guesses) == rows.own)
            lead = None if row.startswith("scaleda") else seconds / results["scaleda"][0]
            table.add(f"{name}: {row}", len(rows) / seconds, lead, accuracy)
        command = [sys.executable, "-c", _START, folder]
        starts.add(name, timed(lambda: subprocess.run(command, check=True))[0])  # noqa: B023
    return [table, starts, _documents(bench)]


def _repeated(test):
    """Enough rows to time. Each copy has authors of its own."""
    copies = range(-(-_LEAST_ROWS // len(test)))
    frames = (test.assign(author=test.author.astype(str) + f"-{copy}") for copy in copies)
    return pd.concat(frames, ignore_index=True)


def _contestants(bench, model, folder, linear, train, rows):
    """fastText does not tokenise, and the cleaning that it needs is not timed."""
    import fasttext

    def cleaned(texts):
        return [re.sub(r"\W+", " ", text.lower()) for text in texts]

    lines = map("__label__{} {}\n".format, train.label, cleaned(train.text))
    (file := bench.path()).write_text("".join(np.random.default_rng(0).permutation(list(lines))))
    # With fewer than ten threads, it leaves part of its matrix uninitialised.
    fast = fasttext.train_supervised(str(file), lr=0.5, epoch=5, minCount=2, thread=12, verbose=0)
    vectoriser = TfidfVectorizer(sublinear_tf=True, min_df=2, dtype=np.float32)
    pipeline = make_pipeline(vectoriser, linear).fit(train.text, train.label)
    raw, clean, frame = rows.text.tolist(), cleaned(rows.text), rows[["text", "author"]]
    table, parquet = pa.table(frame), bench.file(frame)

    def from_file():
        harness.scaleda("score", folder, parquet, "--out", bench.path())

    return {
        "scaleda": lambda: model.assign(table).items["topic"],
        "scaleda, file to files": from_file,
        "fastText": lambda: [best.removeprefix("__label__") for (best,) in fast.predict(clean)[0]],
        "scikit-learn": lambda: pipeline.predict(raw),
    }


def _documents(bench):
    """tomotopy is given its documents ready made."""
    train, test = bench.frames("20news")
    model = scaleda.LogisticLDA(50, vocabulary_size=2000, epochs=3).fit(train, text="text")
    lda, texts = gibbs(in_words(model, train), sweeps=100), pa.table(test[["text"]])
    documents = [lda.make_doc(words or ["0"]) for words in in_words(model, test)]
    results = race({"scaleda": lambda: model.assign(texts).groups["topic"]})
    results |= race({"tomotopy": lambda: np.argmax(lda.infer(documents, workers=1)[0], 1)}, 1)
    table = Table(DOCUMENTS, "Documents/s", "scaleda's lead", "NMI", digits=(0, 1, 3))
    for row, (seconds, guesses) in results.items():
        lead = None if row == "scaleda" else seconds / results["scaleda"][0]
        table.add(row, len(test) / seconds, lead, nmi(test.label, np.asarray(guesses)))
    return table
