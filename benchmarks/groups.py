"""What groups, their order and passages add. Run: python -m benchmarks.groups DATA"""

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import f1_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import scaleda
from benchmarks.harness import Bench, Table, percent, race

EMOTIONS = {"remorse": 8, "fear": 15, "desire": 5}  # and the rows of each group


def shuffled(rows, column):
    return rows.assign(**{column: np.random.default_rng(0).permutation(rows[column].to_numpy())})


def svm_on_joined_texts(train, test, **settings):
    """The label of each test group, and the answer of the SVM."""
    train, test = (
        rows.groupby("group").agg(text=("text", " ".join), label=("label", "first"))
        for rows in (train, test)
    )
    svm = make_pipeline(TfidfVectorizer(sublinear_tf=True), LinearSVC(**settings))
    return test.label, svm.fit(train.text, train.label).predict(test.text)


def items(bench):
    table = Table("Accuracy on items", "No groups", "Groups", "And order")
    for name, label in (
        ("dialogues", "item_label"),
        ("dialogues", "label"),
        ("merchants", "item_label"),
    ):
        frames, grouped = bench.frames(name), {"group": "group", label: label}
        ways = [{"label": label}, grouped, grouped | {"order": "position"}]
        cases = {
            f"`{name}`, from {'item' if label == 'item_label' else 'group'} labels": (frames, ways)
        }
        if (name, label) == ("dialogues", "item_label"):
            cases["With groups dealt at random"] = (
                [shuffled(f, "group") for f in frames],
                [None, ways[1], None],
            )
            cases["With a random order"] = (
                [shuffled(f, "position") for f in frames],
                [None, None, ways[2]],
            )
        for row, ((train, test), ways) in cases.items():
            for seed in bench.seeds:
                models = [
                    w and scaleda.LogisticLDA(seed=seed).fit(train, text="text", **w) for w in ways
                ]
                table.add(row, *(m and percent(m.predict(test) == test.item_label) for m in models))
    table.print()


def speed(bench):
    train, _ = bench.frames("dialogues")
    columns, fixed = {"text": "text", "group": "group", "item_label": "item_label"}, {"tune": False}
    plain, ordered = (
        scaleda.LogisticLDA(**fixed).fit(train, **columns, **more)
        for more in ({}, {"order": "position"})
    )
    times = race(
        {"plain": lambda: plain.assign(train), "ordered": lambda: ordered.assign(train)}, 5
    )
    print(f"Scoring with an order is {times['plain'][0] / times['ordered'][0]:.2f} times as fast.")


def flags(bench):
    table = Table(
        "`goemotions`", "SVM, F1", "SVM with balanced classes", "scaleda", "Right row first"
    )
    for emotion, size in EMOTIONS.items():
        train, test = (
            rows.assign(
                group=np.arange(len(rows)) // size, has=[emotion in t for t in rows.tags]
            ).assign(label=lambda rows: rows.groupby("group").has.transform("any"))
            for rows in bench.frames("goemotions")
        )
        peers = [
            f1_score(*svm_on_joined_texts(train, test, class_weight=w)) for w in (None, "balanced")
        ]
        for seed in bench.seeds:
            model = scaleda.LogisticLDA(seed=seed).fit(
                train, text="text", group="group", label="label"
            )
            own = f1_score(test.groupby("group").label.first(), model.assign(test).groups.label)
            first = test.assign(p=model.predict_proba(test)[:, 1])[test.label].sort_values("p")
            found = percent(first.groupby("group").tail(1).has)
            table.add(f"{emotion}, in groups of {size}", *(100 * f for f in (*peers, own)), found)
    table.print()


def few(bench):
    names = {"author_id": "group", "title": "text", "author_label": "label"}
    train, test = (rows.rename(columns=names) for rows in bench.frames("authors"))
    table, truth = (
        Table("`authors`", "SVM", "scaleda"),
        test.groupby("group", sort=False).label.first(),
    )
    for seed in bench.seeds:
        groups = train.drop_duplicates("group").sample(frac=1, random_state=seed)
        some = train[train.group.isin(groups.groupby("label").head(10).group)]
        model = scaleda.LogisticLDA(seed=seed).fit(some, text="text", group="group", label="label")
        own = model.assign(test).groups.label.to_numpy() == truth.to_numpy()
        table.add(
            "10 labelled authors a class",
            percent(np.equal(*svm_on_joined_texts(some, test))),
            percent(own),
        )
    table.print()


def passages(bench):
    table = Table("On whole texts", "Documents", "`--split sentences`")
    for name, label, metric in (("20news", "label", "accuracy"), ("movie_reviews", "rating", "r2")):
        train, test = bench.frames(name)
        for seed in bench.seeds:
            models = (
                scaleda.LogisticLDA(seed=seed).fit(train, text="text", label=label, split=split)
                for split in (None, "sentences")
            )
            table.add(
                f"`{name}`, {metric}",
                *(100 * m.evaluate(test, seen=True)["groups"][metric] for m in models),
            )
    table.print()


if __name__ == "__main__":
    parts = {part.__name__: part for part in (items, speed, flags, few, passages)}
    bench = Bench(__doc__, list(parts), seeds=1)
    for name in bench.options.only:
        parts[name](bench)
