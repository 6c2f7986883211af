"""The whole training command beside fastText's, each in a new process that may use all cores."""

import json
import os
import subprocess
import sys
from functools import partial

import scaleda
from benchmarks.harness import Table, chosen, percent, race, timed

SETS = "dialogues", "banking77"
TUTORIAL = {"lr": 1.0, "epoch": 25, "wordNgrams": 2}  # the best in its tutorial on classifying
_PATIENCE = 4  # autotune may take so many times as long as our tuning
_TRAIN = """
import fasttext, json, sys
fasttext.train_supervised(sys.argv[1], verbose=0, **json.loads(sys.argv[3])).save_model(sys.argv[2])
"""


def run(bench):
    table = Table("Training beside fastText", "Seconds", "Times ours", "Accuracy", digits=(1, 2, 1))
    for name in SETS:
        train, test = (
            rows.assign(label=rows.get("item_label", rows.label)) for rows in bench.frames(name)
        )
        ours, theirs = (partial(each, bench, test) for each in (_scaleda, _fasttext))
        table_file, lines = bench.file(train[["text", "label"]]), _written(bench, train)
        quick = {
            "scaleda, tune=false": partial(ours, table_file, "tune=false"),
            "scaleda, validation=0": partial(ours, table_file, "validation=0"),
            "fastText, defaults": partial(theirs, lines),
            "fastText, tutorial": partial(theirs, lines, **TUTORIAL),
        }
        _add(table, name, race(quick))

        tuned = timed(partial(ours, table_file))
        is_held = chosen(train.iloc[:, 0], 0.1, seed=0)
        autotune = {
            "autotuneValidationFile": str(_written(bench, train[is_held])),
            "autotuneDuration": round(_PATIENCE * tuned[0]),
        }
        searched = timed(partial(theirs, _written(bench, train[~is_held]), **autotune))
        _add(table, name, {"scaleda, tuned": tuned, "fastText, autotune": searched})
    return [table]


def _add(table, name, results):
    ours = next(iter(results.values()))[0]
    for row, (seconds, accuracy) in results.items():
        table.add(f"{name}, {row}", seconds, seconds / ours, accuracy())


def _scaleda(bench, test, file, *settings):
    """Train, and return a function that tests the model."""
    choices = "--text", "text", "--label", "label", "--no-track", *settings
    _python("-m", "scaleda", "train", "logistic-lda", file, *choices, "--out", out := bench.path())
    return lambda: percent(scaleda.load(out).predict(test.text) == test.label)


def _fasttext(bench, test, file, **settings):
    """The same. Its models are so large that each takes the place of the last of its settings."""
    import fasttext

    out, cores = bench.kept(f"fasttext-{len(settings)}.bin"), len(os.sched_getaffinity(0))
    _python("-c", _TRAIN, file, out, json.dumps(settings | {"thread": cores}))
    return lambda: 100 * fasttext.load_model(str(out)).test(str(_written(bench, test)))[1]


def _written(bench, rows):
    """A file in fastText's format, prepared as in its tutorial. That is not timed."""
    texts = rows.text.str.replace(r"([.!?,'/()])", r" \1 ", regex=True).str.lower()
    labels = "__label__" + rows.label.astype(str).str.replace(r"\s", "_", regex=True)
    lines = (labels + " " + texts.str.split().str.join(" ")).sample(frac=1, random_state=0)
    (file := bench.path(".txt")).write_text("\n".join(lines) + "\n")
    return file


def _python(*arguments):
    environment = {k: v for k, v in os.environ.items() if not k.endswith("_NUM_THREADS")}
    command = [sys.executable, *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True, env=environment)
