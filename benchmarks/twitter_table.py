"""The logistic LDA paper's Twitter table, on stand-ins for its data, from group labels alone."""

from benchmarks.harness import AUTHORS, BOARDS, Bench, Table, accuracies, percent
from scaleda.models import MODELS

SETS = {
    "authors": (AUTHORS, "author_id", "paper_id", "author_label", "paper_label"),
    "boards": (BOARDS, "board_id", "pin_id", "board_label", "pin_label"),
}


def majority(items):
    """Each group's commonest topic; between equals, the one with the more confident items."""
    votes = items.groupby(["group_id", "topic"]).confidence.agg(["size", "sum"]).reset_index()
    return votes.sort_values(["size", "sum"]).groupby("group_id").topic.last()


def run(bench, name):
    columns, group, item, label, item_label = SETS[name]
    train, test = bench.frames(name)
    known, labels = (
        bench.shard(train, *columns),
        ["--group-labels", bench.file(train[[group, label]])],
    )
    new = bench.shard(test, *columns, "--label", label, "--item-label", item_label)
    truth, item_truth = test.groupby(group)[label].first(), test.set_index(item)[item_label]
    table = Table(name, "Groups", "Items")
    for seed in bench.seeds:
        items, groups = bench.score(bench.train("per-item", known, seed, *labels), new)
        items = items.loc[item_truth.index]
        table.add(
            "Per-item network",
            percent(items.topic == items.group_id.map(truth)),
            percent(items.topic == item_truth),
        )
        for row, guess in (
            ("Majority vote", majority(items)),
            ("Mean-probability pooling", groups.label),
        ):
            table.add(
                row,
                percent(guess[truth.index] == truth),
                percent(items.group_id.map(guess) == item_truth),
            )
        models = {"LDA": "lda"} if "--text" in columns else {}
        for row, model in (models | {"Logistic LDA": "logistic-lda"}).items():
            table.add(
                row, *accuracies(bench.evaluate(bench.train(model, known, seed, *labels), new))
            )
    table.print()


if __name__ == "__main__":
    MODELS["per-item"] = "benchmarks.peers:PER_ITEM"
    bench = Bench(__doc__, list(SETS))
    for name in bench.options.only:
        run(bench, name)
