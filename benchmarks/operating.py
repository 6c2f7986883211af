"""What keeps a model in service: group memory, calibration, and ids that survive retraining."""

import numpy as np
import pandas as pd

from benchmarks.harness import AUTHORS, NEWS, Bench, Table, percent, scaleda
from scaleda import load
from scaleda.tasks.metrics import confidence_sums, reliability

LABELS = ["--label", "author_label", "--item-label", "paper_label"]


def replay(bench, model, test, table):
    years, truth = sorted(test.year.astype(int).unique()), test.set_index("paper_id").paper_label
    folder, dates = (
        bench.path(),
        [f"{pd.Timestamp('2026') + pd.Timedelta(days=n):%F}" for n in range(len(years))],
    )
    folder.mkdir()
    for year, date in zip(years, dates, strict=True):
        test[test.year == year].to_parquet(folder / f"{date}.parquet")

    def add(row, parts):
        table.add(row, percent(pd.concat(parts)[truth.index] == truth))

    for row, flag in (("Without memory", "--no-memory"), ("With memory", "--memory")):
        nights = ["--date", dates[0], "--until", dates[-1], "--out", bench.path(), "--no-track"]
        published = scaleda("nightly", model, folder / "{date}.parquet", flag, *nights).split()
        add(
            row,
            [pd.read_parquet(f"{night}/items").set_index("item_id").topic for night in published],
        )
    add(
        "Rescoring all history each time",
        [
            bench.score(model, bench.file(test[test.year <= year]))[0].topic[
                test.paper_id[test.year == year]
            ]
            for year in years
        ],
    )


def retrain(bench, seed, table):
    """Topics are found without one newsgroup, then with it, one more topic and another seed."""
    train, _ = bench.frames("20news")
    is_new = train.label == "sci.space"
    first = bench.train("logistic-lda", bench.shard(train[~is_new], *NEWS), seed, "topics=20")
    everything = bench.shard(train, *NEWS)
    second = bench.train("logistic-lda", everything, seed + 100, "topics=21", "--from", first)
    folders = [scaleda("score", m, everything, "--out", bench.path()) for m in (first, second)]
    before, after = (
        pd.read_parquet(f"{folder}/groups").set_index("group_id").topic[train.doc_id].to_numpy()
        for folder in folders
    )
    found = percent(~np.isin(after[is_new], before))
    table.add(
        "The added topic is the new group" if found > 50 else "It is another",
        len(set(before) & set(after)),
        percent((before == after)[~is_new]),
        found,
    )


def small_groups(model, test, table):
    """Each author's titles are cut into smaller groups. Last, a title has the others as memory."""
    model, places = load(model), test.groupby("author_id").cumcount()

    def add(row, rows, **memory):
        items = model.assign(rows, **memory).items
        right = (items.topic == rows.paper_label).to_numpy()
        error = reliability(confidence_sums(items.confidence.to_numpy(), right))["ece"]
        table.add(row, percent(right), 100 * items.confidence.mean(), 100 * error)

    for size in (1, 3):
        parts = test.author_id.astype(str) + "/" + (places // size).astype(str)
        add(f"in groups of {size}", test.assign(author_id=parts))
    add("in the whole group", test)
    add("an author's first, alone", test[places == 0])
    add("the same with memory", test[places == 0], memory=model.assign(test[places > 0]).items)


def add_calibration(table, name, figures):
    table.add(name, *(figures[key] for key in ("ece", "brier", "constant_brier")))


def main(bench):
    calibration = Table("Confidence", "ECE", "Brier", "Brier of a constant", digits=3)
    memory = Table("authors, a year each night", "Titles")
    sizes = Table("Titles", "Accuracy", "Mean confidence", "Calibration error")
    retraining = Table(
        "20news, retrained", "Ids kept, of 20", "Old posts, same id", "New posts, new id"
    )
    for seed in bench.seeds:
        if "authors" in bench.options.only:
            train, test = bench.frames("authors")
            new = bench.shard(test, *AUTHORS, *LABELS)
            model = bench.train("logistic-lda", bench.shard(train, *AUTHORS, *LABELS[:2]), seed)
            add_calibration(calibration, "Authors", bench.evaluate(model, new)["groups"])
            replay(bench, model, test, memory)
            model = bench.train("logistic-lda", bench.shard(train, *AUTHORS, *LABELS), seed)
            small_groups(model, test, sizes)
            figures = bench.evaluate(model, new)
            add_calibration(calibration, "Authors, trained with title labels", figures["groups"])
            add_calibration(calibration, "Titles, trained with title labels", figures["items"])
        if "news" in bench.options.only:
            known, new = (
                bench.shard(rows, *NEWS, "--label", "label") for rows in bench.frames("20news")
            )
            figures = bench.evaluate(bench.train("logistic-lda", known, seed, "ngrams=false"), new)
            add_calibration(calibration, "20news", figures["groups"])
        if "retraining" in bench.options.only:
            retrain(bench, seed, retraining)
    retraining.print()
    print(f"\nRuns: {retraining.runs()}")
    memory.print()
    calibration.print()
    sizes.print()


if __name__ == "__main__":
    main(Bench(__doc__, ["authors", "news", "retraining"], seeds=1))
