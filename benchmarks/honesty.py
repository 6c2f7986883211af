"""Whether the figures that scaleda prints hold on new rows, and what finding copies costs."""

import numpy as np
import pandas as pd

import scaleda
from benchmarks.harness import Bench, Table, percent, timed
from scaleda.copies.search import Copies
from scaleda.dataset.label_files import LabelFiles
from scaleda.engine import Engine
from scaleda.inputs.columns import Columns
from scaleda.storage.location import Location
from scaleda.workflows.shard import shard_table

NAMED = ["banking77", "huffpost", "groceries"]
ROUNDS, BATCH, POOL = 3, 200, 10_000


def variants(rows, seed):
    """Files that hold these rows and copies of them, by name."""
    random = np.random.default_rng(seed)

    def reworded(pattern):
        numbers = random.integers(10**5, size=len(rows))
        return rows.assign(text=list(map(pattern.format, numbers, rows.text)))

    def by_author(name):
        return rows.assign(author=name + rows.index.map(str))

    files = {
        "No copies": [rows],
        "Each row three times": [rows] * 3,
        "A fifth of the rows twice": [rows, rows[: len(rows) // 5]],
        "Two retweets of each": [rows, *(reworded("RT @user{}: {}") for _ in "ab")],
        "Two tickets of each": [rows, *(reworded("{1} (ticket {0})") for _ in "ab")],
        "Each text under two authors": [by_author("a"), by_author("b")],
    }
    return {
        name: pd.concat(parts).sample(frac=1, random_state=seed) for name, parts in files.items()
    }


def copies(bench):
    train, test = bench.frames("huffpost")
    columns = "Printed accuracy", "On new rows", "Pass at 0.9, %", "Their precision"
    table = Table("900 headlines", *columns)
    for seed in bench.seeds:
        for name, rows in variants(train.sample(900, random_state=seed), seed).items():
            group = "author" if "author" in rows else None
            model = scaleda.LogisticLDA(seed=seed).fit(
                rows, text="text", label="label", group=group
            )
            new = variants(test, seed)[name].query("author < 'b'") if group else test
            found = model.evaluate(new, precision=0.9)["groups"]
            figures = model.validation_["model"]["accuracy"], found["accuracy"]
            figures += found["passed"]["share"], found["passed"]["precision"]
            table.add(name, *(each and 100 * each for each in figures))
    table.print()


def label_rounds(pool, seed):
    """The model after some rounds of `label next`, which start from the names of the classes."""
    model = scaleda.LogisticLDA(taxonomy=sorted(set(pool.label)), seed=seed)
    rows, truths, sheets = pool.drop(columns="label"), pool.set_index("doc_id").label, []
    model.fit(rows, text="text", id="doc_id")
    for _ in range(ROUNDS):
        sheet = model.label_next(rows, BATCH, group_labels=sheets)
        sheets.append(sheet.assign(label=sheet.group_id.map(truths)))
        model.fit(rows, text="text", id="doc_id", group_labels=sheets)
    return model


def chosen(bench, name, table):
    train, test = bench.frames(name)
    for seed in bench.seeds:
        pool = train.sample(min(POOL, len(train)), random_state=seed)[["doc_id", "text", "label"]]
        pool["doc_id"] = pool.doc_id.map(
            f"{seed}-{{}}".format
        )  # so that each seed has its own draw
        model = label_rounds(pool, seed)
        drawn = pool.assign(label=pool.label.where(np.arange(len(pool)) < ROUNDS * BATCH))
        rival = scaleda.LogisticLDA(**model.get_params())
        rival.fit(drawn, text="text", id="doc_id", label="label")
        groups = model.assign(test, precision=0.8).groups
        is_right, is_ok = groups.label == test.label, groups.status == "ok"
        surest = is_right[groups.confidence.sort_values(ascending=False).index].expanding().mean()
        figures = (
            percent(is_right),
            100 * rival.score(test, test.label),
            100 * model.validation_["model"]["accuracy"],
            percent(is_ok),
            100 * np.flatnonzero(surest >= 0.8).max(initial=0) / len(test),
            percent(is_right[is_ok]) if is_ok.any() else None,
        )
        table.add(name, *figures)


def cost(bench):
    """Each text is two halves of real titles, and a tenth of the rows are copies."""
    titles = bench.frames("authors")[0].title.to_numpy()
    table, random = (
        Table("Rows", "Seconds", "Seconds a million", digits=2),
        np.random.default_rng(0),
    )
    for size in (250_000, 1_000_000, 4_000_000):
        first, second = (pd.Series(random.choice(titles, size)).str[:45] for _ in "ab")
        texts = (first + " " + second).to_numpy()
        texts[: size // 10] = texts[-size // 10 :]
        rows, columns = {"text": texts, "id": np.arange(size)}, Columns(text="text", id="id")
        dataset = shard_table(rows, columns, Location.of(bench.path()))
        for _ in bench.seeds:
            seconds, _ = timed(lambda d=dataset: Copies.find(d, LabelFiles(), Engine()).without())
            table.add(f"{size:,}", seconds, seconds / size * 1e6)
    table.print()


if __name__ == "__main__":
    bench = Bench(__doc__, ["copies", *NAMED, "cost"])
    if "copies" in bench.options.only:
        copies(bench)
    columns = "600 chosen", "600 random", "Printed", "Pass at 0.8, %", "By an oracle", "Precision"
    table = Table("Accuracy", *columns)
    for name in (name for name in NAMED if name in bench.options.only):
        chosen(bench, name, table)
    if table.runs():
        table.print()
    if "cost" in bench.options.only:
        cost(bench)
