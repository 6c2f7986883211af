"""Whether `scaleda emerging` finds a planted subject. Run: python -m benchmarks.emerging DATA"""

import json

import numpy as np
import pandas as pd

from benchmarks.harness import NEWS, Bench, Table, race, scaleda

PLANTED, TRIALS = 100, 10  # rows of a class that the model has not seen


def subjects(bench, model, rows, *flags):
    return json.loads(scaleda("emerging", model, bench.file(rows), *flags, "--json"))


def quick_model(bench, rows):
    """Only a model's counts of words decide what emerges, so any will do."""
    return bench.train("lda", bench.file(rows), 0, *NEWS, "topics=2", "epochs=1")


def planted(bench):
    table = Table(
        "Of 10 trials", "Found at 3%", "Found at 10%", "Alarms with nothing planted", digits=0
    )
    for name in ("banking77", "stackoverflow", "huffpost"):
        rows, counts = pd.concat(bench.frames(name)), np.zeros(3)
        sizes = rows.label.value_counts().sort_index()
        for trial in range(TRIALS):
            rows = rows.sample(frac=1, random_state=100 + trial)
            label = np.random.default_rng(100 + trial).choice(sizes.index[sizes >= PLANTED])
            own, others = rows[rows.label == label][:PLANTED], rows[rows.label != label]
            earlier, later = others[: len(others) // 2], others[len(others) // 2 :]
            model, ids = quick_model(bench, earlier), set(own.doc_id.astype(str))
            for column, share in enumerate((0.03, 0.1)):
                found = subjects(bench, model, pd.concat([own, later])[: round(PLANTED / share)])
                typical = ([row["id"] in ids for row in each["typical"]] for each in found[:3])
                counts[column] += any(np.mean(hits) > 0.5 for hits in typical)
            counts[2] += bool(subjects(bench, model, later))
        table.add(f"`{name}`", *counts)
    table.print()


def news(bench):
    """A model of `tweets` up to 2019, and what it finds in each later quarter."""
    rows, columns = pd.concat(bench.frames("tweets")), "--text text --group account --id tweet_id"
    early = bench.file(rows[rows.month < "2020"])
    model = bench.train("logistic-lda", early, 0, *columns.split(), "topics=20")
    later = rows[rows.month >= "2020"]
    for quarter, own in later.groupby(pd.PeriodIndex(later.month, freq="Q")):
        for each in subjects(bench, model, own)[:3]:
            print(f"{quarter}: {each['name']}, {each['share_before']:.1%} to {each['share']:.1%}")


def speed(bench):
    """A million rows, each of which joins the halves of two tweets so that it is no copy."""
    train, _ = bench.frames("tweets")
    model = bench.train(
        "logistic-lda", bench.file(train), 0, "--text", "text", "--group", "account", "topics=20"
    )
    words, rng = train.text.str.split(), np.random.default_rng(0)
    first, second = (
        words.map(half).to_numpy()[rng.integers(len(train), size=10**6)]
        for half in (
            lambda w: " ".join(w[: len(w) // 2]) + " ",
            lambda w: " ".join(w[len(w) // 2 :]),
        )
    )
    file = bench.file(pd.DataFrame({"text": first + second, "account": np.arange(10**6) // 50}))
    times = race(
        {
            "score": lambda: scaleda("score", model, file, "--out", bench.path()),
            "emerging": lambda: scaleda("emerging", model, file),
        }
    )
    print(f"emerging takes {times['emerging'][0] / times['score'][0]:.2f} times as long as score.")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (planted, news, speed)}
    bench = Bench(__doc__, list(parts))
    for name in bench.options.only:
        parts[name](bench)
