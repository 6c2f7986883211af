"""Writes a sample of every stored format, with the results that it must give from then on.

Run `python -m tests.stored.write v2` once when a format's version rises. Never rewrite a sample.
"""

import json
import os
import shutil
import sys
import tempfile
from contextlib import chdir, suppress
from pathlib import Path
from unittest import mock

import pyarrow.parquet as pq

import scaleda
from scaleda.cli import main
from tests.corpora import documents, pins, reviews, tweets
from tests.processes import KILLED, kill_at, run
from tests.support import flags, write

SMALL = "epochs=3 batch_items=40 validation=0.5 typical_items=1 --no-track".split()
TAM = "topics=3 word_dimensions=4 gru_size=4 topic_dimensions=4 topic_hidden=4".split()
DEEP = ["topics=3", "hidden=[4]", "word_dimensions=4", "seed_words={space: [orbit]}"]
NAMED = ["taxonomy=[{topic: orbit, parent: sky}, {topic: oven}]", "other=true", "topics=4"]
GROUPED = flags(group="author", id="id", label="topic")
MODELS = {
    "texts": ("logistic-lda", tweets, "--text", "text", *GROUPED, "topics=5", "word_dimensions=8"),
    "vectors": ("logistic-lda", pins, "--vector", "vector", *GROUPED, "hidden=[8]"),
    "documents": ("logistic-lda", documents, *flags(text="text", id="id", label="topic")),
    "lda": ("lda", documents, *flags(text="text", id="id"), "topics=3"),
    "tam": ("tam", reviews, *flags(text="text", id="id", label="tags"), *TAM),
    "numbers": ("tam", reviews, *flags(text="text", id="id", label="rating"), *TAM),
    "gsm": ("gsm", tweets, *flags(text="text", group="author", id="id"), *TAM[:1], *TAM[3:]),
    "tags": ("logistic-lda", reviews, *flags(text="text", id="id", label="tags")),
    "named": ("logistic-lda", documents, *flags(text="text", id="id"), *NAMED),
    "words": ("logistic-lda", documents, *flags(text="text", id="id"), *DEEP),
}
INTERRUPTED = ["train", "logistic-lda", "datasets/texts", "word_dimensions=8", *SMALL]
NIGHTLY = [
    "nightly",
    "models/texts",
    "new/texts.parquet",
    "--out",
    "nights",
    "--no-track",
    "--checks=off",
]
LAST_NIGHT = ["--date", "2026-01-04"]


def command(*arguments):
    with suppress(SystemExit):
        main([str(argument) for argument in arguments])


def write_samples():
    for folder in ("new", "expected"):
        os.mkdir(folder)
    for name, (model, make, *words) in MODELS.items():
        columns, settings = ([w for w in words if ("=" in w) == side] for side in (False, True))
        command("shard", write(make(48), "rows.parquet"), *columns, "--out", f"datasets/{name}")
        command("train", model, f"datasets/{name}", *settings, *SMALL, "--out", f"models/{name}")
        write(new := make(4, seed=1), f"new/{name}.parquet")
        write(scaleda.load(f"models/{name}").assign(new).groups, f"expected/{name}.parquet")
    for name in MODELS.keys() - {"texts", "vectors"}:
        shutil.rmtree(f"datasets/{name}")
    os.remove("rows.parquet")
    command("topics", "rename", "models/texts", "t4", "Other things")
    command("score", "models/texts", "datasets/texts", "--out", "scores/texts")
    command("score", "models/vectors", "datasets/vectors", "--out", "scores/vectors")

    with mock.patch("scaleda.nightly.memory.SNAPSHOT_NIGHTS", 1):
        for day in (1, 2, 3):
            command(*NIGHTLY, "--date", f"2026-01-0{day}")
    command("forget", "nights", "g0")
    command(*NIGHTLY, *LAST_NIGHT)
    write(pq.read_table("nights/date=2026-01-04/groups"), "expected/night.parquet")
    shutil.rmtree("nights/date=2026-01-04")
    assert run(INTERRUPTED, os.devnull, (kill_at, "checkpoint.safetensors", 2))[0] == KILLED
    shutil.copytree("home", "interrupted")
    command(*INTERRUPTED)
    (resumed,) = Path("home/models").iterdir()
    history = json.loads((resumed / "manifest.json").read_text())["history"]
    Path("expected/history.json").write_text(json.dumps(history))
    shutil.rmtree("home")
    os.rename("interrupted", "home")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        os.environ["SCALEDA_HOME"] = f"{scratch}/home"
        write_samples()
        target = Path(__file__).parent / sys.argv[1]
        shutil.copytree(scratch, target, ignore=shutil.ignore_patterns("*.draft"))
