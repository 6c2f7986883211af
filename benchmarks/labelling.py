"""From the names of topics, or a few labels, to a model. A part is `WORK:SET`.

The training rows that have no label are given too.
"""

from itertools import product

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from benchmarks import everyday
from benchmarks.harness import AUTHORS, NEWS, Bench, Table, percent, scaleda
from benchmarks.peers import LinearPeer, measure
from benchmarks.pretrained import ENGLISH

INTENTS = ["banking77", "clinc150"]
PARTS = [
    *(f"few:{name}" for name in INTENTS),
    "novelty:clinc150",
    "other:clinc150",
    *(f"words:{name}" for name in everyday.SETS if name != "movie_reviews"),
    *(f"check:{name}" for name in [*INTENTS, "stackoverflow", "huffpost"]),
]
EMBEDDER = f"embedder={ENGLISH}"
CHANGED = 0.05
LISTS = (4, 4), (10, 10), (150, 150), (10, 30), (100, 150)  # intents listed, and in the data


def datasets(bench, name):
    """The training rows, those as a dataset with no labels, and the labelled test dataset."""
    train, test = bench.frames(name)
    new = bench.shard(test.dropna(subset="label"), *NEWS, "--label", "label")
    return train, bench.shard(train, *NEWS), new


def labels(bench, rows, column="label"):
    return ["--group-labels", bench.file(rows[["doc_id", column]])]


def accuracy(bench, model, new):
    return 100 * bench.evaluate(model, new)["groups"]["accuracy"]


def few(bench, name, table):
    train, known, new = datasets(bench, name)
    names = ["--taxonomy", bench.file(pd.DataFrame({"topic": train.label.unique()}))]
    given = [names, labels(bench, train, "label_5"), labels(bench, train, "label_10")]
    for seed in bench.seeds:
        for row, settings in (("with the network", [EMBEDDER]), ("without", [])):
            models = (bench.train("logistic-lda", known, seed, *each, *settings) for each in given)
            table.add(f"{name}, {row}", *(accuracy(bench, model, new) for model in models))


def novelty(bench, name, table):
    """The test file's rows with no label are out of scope. No training row is."""
    train, test = bench.frames(name)
    known, new = bench.shard(train, *NEWS), bench.shard(test, *NEWS)
    truths = test.set_index("doc_id").label
    is_out = truths.isna()
    cases = {
        "all labels, with the network": [*labels(bench, train), EMBEDDER],
        "10 labels a class, with the network": [*labels(bench, train, "label_10"), EMBEDDER],
        "all labels, without": labels(bench, train),
    }
    for seed in bench.seeds:
        for row, arguments in cases.items():
            plain, wider = (
                bench.score(bench.train("logistic-lda", known, seed, *arguments, flag), new)[-1]
                for flag in ("other=false", "other=true")
            )
            plain, wider = plain.loc[truths.index], wider.loc[truths.index]
            table.add(
                f"{name}, {row}",
                roc_auc_score(is_out, plain.novelty),
                roc_auc_score(is_out, -plain.confidence),
                percent(wider.topic[is_out] == "other"),
                percent(wider.topic[~is_out] == "other"),
            )


def other(bench, name, table):
    """The taxonomy names some of the intents that the rows are about. No row has a label."""
    train, test = (rows.dropna(subset="label") for rows in bench.frames(name))
    for (listed, present), seed in product(LISTS, bench.seeds):
        intents = np.random.default_rng(seed).permutation(np.unique(train.label))[:present]
        known, new = (bench.shard(r[r.label.isin(intents)], *NEWS) for r in (train, test))
        names, found = bench.file(pd.DataFrame({"topic": intents[:listed]})), []
        for settings in ([EMBEDDER], []):
            arguments = "--taxonomy", names, "other=true", *settings
            scores = bench.score(bench.train("logistic-lda", known, seed, *arguments), new)[-1]
            is_other = scores.topic == "other"
            is_listed = test.set_index("doc_id").label[scores.index].isin(intents[:listed])
            found += [percent(is_other[~is_listed]) if listed < present else None]
            found += [percent(is_other[is_listed])]
        table.add(f"{listed} of {present}", *found)


def words(bench, name, table):
    label = everyday.SETS[name]
    figure, columns = everyday.FIGURES[label], AUTHORS if name == "authors" else NEWS
    for row, (train, test) in everyday.variants(bench, name).items():
        known, new = bench.shard(train, *columns), bench.shard(test, *columns, "--label", label)
        texts, truths = everyday.as_texts(test, label)
        for seed in bench.seeds:
            some, key = everyday.few_labels(train, label, seed), train.columns[0]
            peer = LinearPeer(figure).fit(*everyday.as_texts(some, label))
            file = bench.file(some[[key, label]].drop_duplicates(key))
            model = bench.train("logistic-lda", known, seed, "--group-labels", file)
            ours = 100 * bench.evaluate(model, new)["groups"][figure]
            table.add(row, measure(figure, truths, peer.predict(texts)), ours)


def label_check(bench, name, table):
    train, known, _ = datasets(bench, name)
    classes, ids = np.unique(train.label, return_inverse=True)
    for seed in bench.seeds:
        random = np.random.default_rng(seed)
        changed = random.permutation(len(train))[: round(CHANGED * len(train))]
        noisy = ids.copy()
        noisy[changed] += random.integers(1, len(classes), len(changed))
        file, found = labels(bench, train.assign(label=classes[noisy % len(classes)])), []
        for settings in ([EMBEDDER], []):
            model, sheet = (
                bench.train("logistic-lda", known, seed, *file, *settings),
                bench.path(".csv"),
            )
            scaleda("label", "check", model, known, *file, "--count", len(changed), "--out", sheet)
            found.append(percent(pd.read_csv(sheet).group_id.isin(train.doc_id.iloc[changed])))
        table.add(name, *found)


WORKS = {
    "few": (few, Table("Accuracy", "Names only", "5 labels a class", "10 labels a class")),
    "novelty": (
        novelty,
        Table(
            "Rows out of scope",
            *("AUROC of novelty", "Of confidence", "Given other, %", "Of those in scope, %"),
            digits=(3, 3, 1, 1),
        ),
    ),
    "other": (
        other,
        Table(
            "Given other, %", "With the network: unlisted", "Listed", "Without: unlisted", "Listed "
        ),
    ),
    "words": (words, Table("10 labels a class, no network", "N-gram SVM", "scaleda")),
    "check": (
        label_check,
        Table("Changed labels among suspects, %", "With the network", "Without"),
    ),
}

if __name__ == "__main__":
    bench = Bench(__doc__, PARTS)
    for work, (run, table) in WORKS.items():
        for name in (p.partition(":")[2] for p in bench.options.only if p.startswith(f"{work}:")):
            run(bench, name, table)
        if table.runs():
            table.print()
