"""Logistic LDA with a pretrained network: frozen, fine-tuned and distilled.

A part is `METHOD:SET`. On a CPU, fine-tuning takes from ten minutes to an hour for each set.
"""

from functools import partial
from itertools import product

import pyarrow as pa

import scaleda
from benchmarks.harness import AUTHORS, BOARDS, NEWS, Bench, Table, percent, race, timed

SETS = {  # the columns, and the levels and figures to show
    **dict.fromkeys(
        ["banking77", "clinc150", "huffpost", "stackoverflow"],
        ([*NEWS, "--label", "label"], ["groups accuracy"]),
    ),
    "goemotions": ([*NEWS, "--label", "tags"], ["groups micro_f1", "groups macro_f1"]),
    "authors": ([*AUTHORS, "--label", "author_label"], ["groups accuracy", "items accuracy"]),
    "boards": ([*BOARDS, "--label", "board_label"], ["groups accuracy", "items accuracy"]),
}
ITEM_LABELS = {"authors": "paper_label", "boards": "pin_label"}
PARTS = [
    *(f"frozen:{name}" for name in SETS),
    *(f"finetuned:{name}" for name in ("banking77", "goemotions", "boards")),
    *(f"distilled:{name}" for name in ("banking77", "clinc150")),
    "languages:sib200",
]
ENGLISH, IMAGES = "sentence-transformers/all-MiniLM-L6-v2", "timm/resnet18.a1_in1k"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def trained(bench, name, method):
    (columns, shown), (train, test) = SETS[name], bench.frames(name)
    truths = ["--item-label", ITEM_LABELS[name]] if name in ITEM_LABELS else []
    known, new = bench.shard(train, *columns), bench.shard(test, *columns, *truths)
    settings = [
        f"embedder={IMAGES if name == 'boards' else ENGLISH}",
        f"finetune={method == 'finetuned'}",
    ]
    table = Table("Work", "Figure", "Training, s", "Rows scored a second")
    for seed in bench.seeds:
        seconds, folder = timed(lambda s=seed: bench.train("logistic-lda", known, s, *settings))
        scoring, figures = timed(lambda f=folder: bench.evaluate(f, new))
        for level, figure in map(str.split, shown):
            table.add(
                f"{name}, {method}: {level} {figure}",
                100 * figures[level][figure],
                seconds,
                len(test) / scoring,
            )
    table.print()


def distilled(bench, name):
    """The teacher has 10 labels of each class, and the student gets all the texts with none."""
    train, test = (rows.dropna(subset="label") for rows in bench.frames(name))
    table = Table(
        f"{name}, distilled",
        "Teacher",
        "Student",
        "Agreement",
        "Its calibration error",
        "Times as fast",
    )
    texts = pa.table({"text": test.text})
    for seed in bench.seeds:
        teacher = scaleda.LogisticLDA(embedder=ENGLISH, seed=seed)
        student = teacher.fit(train, text="text", label="label_10").distill(train[["text"]])
        models = {"teacher": teacher, "student": student}
        (slow, theirs), (fast, ours) = race(
            {n: lambda m=m: m.predict(texts) for n, m in models.items()}, 1
        ).values()
        error = student.evaluate(test, label="label")["groups"]["ece"]
        shares = (
            100 * (a == b).mean()
            for a, b in ((theirs, test.label), (ours, test.label), (theirs, ours))
        )
        table.add("10 labels a class", *shares, 100 * error, slow / fast)
    table.print()


def languages(bench, name):
    """A model for each language: with no network, the English one, and the multilingual one."""
    train, test = bench.frames(name)
    networks = {"No network": None, "English": ENGLISH, "Multilingual": MULTILINGUAL}
    accuracies, speeds = Table(name, *networks), Table("Rows scored a second", *networks, digits=0)
    for (language, known), seed in product(train.groupby("language"), bench.seeds):
        new = test[test.language == language]
        models = {
            column: scaleda.LogisticLDA(embedder=network, seed=seed).fit(
                known, text="text", label="label"
            )
            for column, network in networks.items()
        }
        runs = race({n: partial(m.predict, new[["text"]]) for n, m in models.items()}, 1).values()
        accuracies.add(language, *(percent(answers == new.label) for _, answers in runs))
        speeds.add(language, *(len(new) / seconds for seconds, _ in runs))
    accuracies.print()
    speeds.print()


METHODS = {
    "frozen": partial(trained, method="frozen"),
    "finetuned": partial(trained, method="finetuned"),
    "distilled": distilled,
    "languages": languages,
}

if __name__ == "__main__":
    bench = Bench(__doc__, PARTS, seeds=1)
    for method, name in (part.split(":") for part in bench.options.only):
        METHODS[method](bench, name)
