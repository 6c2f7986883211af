"""What the benchmarks share: the data sets, the public commands, and tables of results."""

import argparse
import contextlib
import hashlib
import io
import json
import os
import statistics
import tempfile
import time
import uuid
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from scaleda.arrays.hashing import hash_bytes, uniform
from scaleda.batching.source import ShardReader
from scaleda.cli import main as scaleda_main
from scaleda.dataset.dataset import Dataset
from scaleda.dataset.label_files import LabelFiles
from scaleda.engine import Engine
from scaleda.recipes.embed import data_source
from scaleda.storage.location import Location

NEWS = "--text text --id doc_id".split()
AUTHORS = "--text title --group author_id --id paper_id".split()
BOARDS = "--image image --group board_id --id pin_id".split()
_VALIDATION = 0.25


class Bench:
    def __init__(self, description, parts, seeds=3, **switches):
        parser = argparse.ArgumentParser(description=description)
        parser.add_argument(
            "data", type=Path, help="a folder of NAME/train.parquet and test.parquet"
        )
        parser.add_argument("--only", nargs="+", choices=parts, default=parts)
        parser.add_argument("--seeds", type=int, default=seeds)
        parser.add_argument("--validation", action="store_true", help="test on a part of train")
        parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE", help="for trials")
        parser.add_argument("--datasets", help="keep the shards and embeddings here, for reuse")
        for name, help in switches.items():
            parser.add_argument(f"--{name.replace('_', '-')}", action="store_true", help=help)
        self.options = parser.parse_args()
        self.seeds = range(self.options.seeds)
        self._scratch = tempfile.TemporaryDirectory()
        os.environ["SCALEDA_HOME"] = self._scratch.name

    def path(self, suffix=""):
        return Path(self._scratch.name, uuid.uuid4().hex + suffix)

    def frames(self, name):
        """The training and the test rows."""
        train = pd.read_parquet(self.options.data / name / "train.parquet")
        if not self.options.validation:
            return train, pd.read_parquet(self.options.data / name / "test.parquet")
        keys = train.iloc[:, 0]
        if "subject" in train:  # whole threads, as the test file's later dates make it
            keys = train.subject.str.lower().str.replace(r"^(re:\s*)+", "", regex=True)
        is_test = chosen(keys, _VALIDATION, seed=1000)
        return train[~is_test], train[is_test]

    def kept(self, name):
        """A folder that outlasts the run, if --datasets asks for that."""
        return Path(self.options.datasets or self._scratch.name, name)

    def file(self, frame):
        frame.to_parquet(path := self.path(".parquet"), index=False)
        return path

    def shard(self, frame, *columns):
        name = hashlib.sha256(f"{columns} {list(frame.iloc[:, 1])}".encode()).hexdigest()[:16]
        folder = self.kept(name)
        if not (folder / "manifest.json").exists():
            scaleda("shard", self.file(frame), *columns, "--out", folder)
        return folder

    def train(self, model, dataset, seed, *arguments):
        extra = [*arguments, *self.options.set, f"seed={seed}", "--no-track"]
        return scaleda("train", model, dataset, *extra, "--out", self.path())

    def evaluate(self, model, dataset):
        """On every row of a test file, as the peers are, even if training had one like it."""
        return json.loads(scaleda("evaluate", model, dataset, "--seen", "--json"))

    def score(self, model, dataset, *arguments):
        """The items, unless they are words, and the groups, indexed by id."""
        folder = Path(scaleda("score", model, dataset, *arguments, "--out", self.path()))
        levels = [level for level in ("item", "group") if (folder / f"{level}s").exists()]
        return [pd.read_parquet(folder / f"{t}s").set_index(f"{t}_id") for t in levels]


def scaleda(*arguments):
    """Run a command as the shell would, and return what it prints."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            scaleda_main([str(argument) for argument in arguments])
        except SystemExit as stop:
            if stop.code:
                raise RuntimeError(err.getvalue()) from None
    return out.getvalue().strip()


def features(model, path):
    """A dataset's rows, and the one batch that they make for the model."""
    source = data_source(model, Dataset.open(Location.of(path)), LabelFiles(), Engine())
    shards = [ShardReader(source, number) for number in range(len(source.dataset))]
    blocks = [
        (shard, shard.rows(b)) for shard in shards for b in range(len(shard.shard.index.blocks))
    ]
    sizes = np.concatenate([shard.shard.groups["rows"] for shard in shards])
    batch = model.featuriser.collate(
        [(shard.encode(rows), np.arange(len(rows))) for shard, rows in blocks], sizes
    )
    return pa.concat_tables(
        rows.select(["item_id", "label", "item_label"]) for _, rows in blocks
    ).to_pandas(), batch


def tokens(words):
    """Each list of word ids as strings, for tomotopy."""
    return [ids.astype(str).tolist() for ids in np.split(words.values, words.offsets[1:-1])]


def chosen(ids, share, seed):
    """A random share of the ids; equal ids are chosen together."""
    return uniform(hash_bytes(pa.array(ids.astype(str).tolist())), 100 + seed) < share


class Table:
    """Prints Markdown: the mean of each cell's runs and their standard deviation."""

    def __init__(self, title, *columns, digits=1):
        self.title, self._columns = title, columns
        self._digits = digits if isinstance(digits, tuple) else (digits,) * len(columns)
        self._rows = defaultdict(list)

    def add(self, row, *values):
        self._rows[row].append(values)

    def means(self):
        """By row and column, without the cells that have no value."""
        return {
            row: {
                column: float(np.mean(values))
                for column, *values in zip(self._columns, *runs, strict=True)
                if values[0] is not None
            }
            for row, runs in self._rows.items()
        }

    def runs(self):
        return {row: len(runs) for row, runs in self._rows.items()}

    def print(self):
        print(f"\n| {self.title} | {' | '.join(self._columns)} |")
        print("|---" * (1 + len(self._columns)) + "|")
        for row, runs in self._rows.items():
            cells = map(_cell, zip(*runs, strict=True), self._digits)
            print(f"| {row} | {' | '.join(cells)} |", flush=True)


def _cell(values, digits):
    if not (values := [value for value in values if value is not None]):
        return "n/a"
    spread = f" ± {statistics.stdev(values):.{digits}f}" if len(values) > 1 else ""
    return f"{statistics.mean(values):,.{digits}f}{spread}"


def timed(work):
    """The seconds that it took, and its result."""
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def race(contestants, rounds=3):
    """Each one's median seconds and last result. They take turns, so a busy host slows all."""
    runs = [{name: timed(work) for name, work in contestants.items()} for _ in range(rounds)]
    return {
        name: (statistics.median(run[name][0] for run in runs), runs[-1][name][1])
        for name in contestants
    }


def percent(hits):
    return 100 * float(hits.mean())


def accuracies(figures):
    return [100 * figures[level]["accuracy"] for level in ("groups", "items")]
