"""Default settings beside a linear SVM on n-grams, on every labelled set of texts.

Both are timed from a file of rows to a trained model, which for scaleda includes its tuning.
"""

import numpy as np
import pandas as pd

from benchmarks.harness import Bench, Table, timed
from benchmarks.peers import LinearPeer, measure

SETS = {
    "banking77": "label",
    "clinc150": "label",
    "huffpost": "label",
    "stackoverflow": "label",
    "sib200": "label",
    "goemotions": "tags",
    "20news": "label",
    "reuters": "tags",
    "movie_reviews": "rating",
    "authors": "author_label",
}
FIGURES = {"label": "accuracy", "author_label": "accuracy", "tags": "micro_f1", "rating": "r2"}
FEW, DRAWS = 10, 10  # labels of each class, and samples of each small case


def variants(bench, name):
    """The training and test rows of a set, or of each of its languages."""
    train, test = (rows.dropna(subset=SETS[name]) for rows in bench.frames(name))
    if "language" not in train:
        return {name: (train, test)}
    return {
        f"{name}, {key}": (rows, test[test.language == key])
        for key, rows in train.groupby("language")
    }


def few_labels(train, label, seed):
    """The literature's own split if there is one, or else `FEW` random groups of each label."""
    if "label_10" in train:
        return train.dropna(subset="label_10")
    key = train.columns[0]
    groups = (
        train[[key, label]].drop_duplicates(key).explode(label).sample(frac=1, random_state=seed)
    )
    return train[train[key].isin(groups.groupby(label).head(FEW)[key])]


def as_texts(rows, label):
    """The texts and labels that the peer gets. An author is all of their titles."""
    if "author_id" in rows:
        rows = rows.groupby("author_id").agg(text=("title", " ".join), **{label: (label, "first")})
    return rows.text, rows[label]


def compare(bench, train, test, label, seed):
    """The peer's and scaleda's figure, and their seconds."""
    figure, file = FIGURES[label], bench.file(train)
    columns = (
        ["--text", "title", "--group", "author_id"] if "author_id" in train else ["--text", "text"]
    )
    peer_seconds, peer = timed(
        lambda: LinearPeer(figure).fit(*as_texts(pd.read_parquet(file), label))
    )
    seconds, folder = timed(
        lambda: bench.train("logistic-lda", file, seed, *columns, "--label", label)
    )
    figures = bench.evaluate(folder, bench.file(test))["groups"]
    texts, truths = as_texts(test, label)
    return (
        measure(figure, truths, peer.predict(texts)),
        100 * figures[figure],
        peer_seconds,
        seconds,
    )


def run(bench, name, table):
    label = SETS[name]
    for row, (train, test) in variants(bench, name).items():
        for seed in bench.seeds:
            peer, ours, *seconds = compare(bench, train, test, label, seed)
            few = [None] * 2
            if FIGURES[label] != "r2":
                few = compare(bench, few_labels(train, label, seed), test, label, seed)[:2]
            table.add(row, peer, ours, *seconds, seconds[1] / seconds[0], *few)


def small_cases(bench):
    """Random classes of `stackoverflow`: two at 98 to 2, and three with 10 rows of each."""
    train, test = bench.frames("stackoverflow")
    table = Table("stackoverflow", "Word SVM", "N-gram SVM", "scaleda", "With balance_classes")
    for seed in range(DRAWS):
        names = np.random.default_rng(seed).choice(train.label.unique(), 3, replace=False)
        common, rare, _ = classes = [
            train[train.label == n].sample(frac=1, random_state=seed) for n in names
        ]
        cases = {
            "98 to 2, recall of the rare class": (
                pd.concat([common, rare[: len(common) // 49]]),
                names[1:2],
            ),
            "30 rows, accuracy": (pd.concat(rows[:FEW] for rows in classes), names),
        }
        for row, (known, tested) in cases.items():
            new, columns = test[test.label.isin(tested)], ["--text", "text", "--label", "label"]
            peers = (
                LinearPeer("accuracy", ngrams).fit(known.text, known.label)
                for ngrams in (False, True)
            )
            folders = (
                bench.train(
                    "logistic-lda", bench.file(known), seed, *columns, f"balance_classes={on}"
                )
                for on in ("false", "true")
            )
            table.add(
                row,
                *(measure("accuracy", new.label, peer.predict(new.text)) for peer in peers),
                *(100 * bench.evaluate(f, bench.file(new))["groups"]["accuracy"] for f in folders),
            )
    table.print()


if __name__ == "__main__":
    bench = Bench(__doc__, [*SETS, "small"], seeds=1)
    table = Table(
        "Set", "SVM", "scaleda", "SVM, s", "scaleda, s", "Ratio", "10 labels: SVM", "scaleda"
    )
    warm = bench.frames("stackoverflow")[0][::40]  # so that no import or compilation is timed
    compare(bench, warm, warm, "label", 0)
    for part in bench.options.only:
        small_cases(bench) if part == "small" else run(bench, part, table)
    table.print()
