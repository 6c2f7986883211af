"""Whole commands with scaleda's own plumbing, and with a library's in its place.

Our own stays only where it saves a fifth or more of some command's time.
"""

import os
import subprocess
import sys
from functools import partial

import pyarrow as pa

from benchmarks import workload
from benchmarks.harness import Bench, Table, race

REPLACEMENTS = {
    "adamw": "import torch; torch.optim.AdamW([torch.zeros(1)])",
    "shared-memory": "import os; del os.memfd_create",
    "csv": "from scaleda.readers import delimited; delimited._read_fast = lambda *_: None",
    "json": "from scaleda.readers import jsonl; jsonl._read_fast = lambda *_: None",
}


def command(bench, replacement, *arguments):
    """The `replacement` runs first in every Python process that the command starts."""
    (folder := bench.path()).mkdir()
    (folder / "sitecustomize.py").write_text(replacement)
    words = [sys.executable, "-m", "scaleda", *map(str, arguments), "--out", out := bench.path()]
    environment = os.environ | {"PYTHONPATH": str(folder)}
    subprocess.run(words, check=True, capture_output=True, env=environment)
    return out


def commands(bench):
    """For each piece of plumbing, a command that leans on it."""
    train = "train", "logistic-lda", "--no-track", "--text", "text"
    few = *train, bench.file(bench.frames("banking77")[0][::5]), "--label", "label", "tune=false"
    rows = pa.concat_tables(workload.tables("texts", 200_000)).to_pandas()
    shared = (
        *train,
        bench.file(rows),
        "--group",
        "author",
        "--label",
        "author_topic",
        "--workers",
        2,
    )
    model, texts = command(bench, "", *few), rows[["text"]].loc[[*rows.index] * 3]
    texts.to_csv(csv := bench.path(".csv"))
    texts.to_json(lines := bench.path(".jsonl"), orient="records", lines=True)
    scoring = {"csv": ("score", model, csv), "json": ("score", model, lines)}
    return {"adamw": few, "shared-memory": (*shared, "tune=false", "ngrams=false")} | scoring


if __name__ == "__main__":
    bench = Bench(__doc__, list(REPLACEMENTS), seeds=3)
    table, arguments = Table("Plumbing", "Ours, s", "A library's, s", "Saved, %"), commands(bench)
    for name in bench.options.only:
        both = {r: partial(command, bench, r, *arguments[name]) for r in ("", REPLACEMENTS[name])}
        ours, theirs = (seconds for seconds, _ in race(both, len(bench.seeds)).values())
        table.add(name, ours, theirs, 100 * (1 - ours / theirs))
    table.print()
