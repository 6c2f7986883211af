"""The jobs as a team runs them, on both cores: Spark, 2 Ray Train workers, MLflow and a night."""

import json
import re
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks import workload
from benchmarks.harness import Table

SIZES = {"texts": (4_000_000,)}
_TINY = 4_000  # items, which take next to no time beside an engine's start
_JOBS = Path(__file__).parents[2] / "jobs"


def run(bench):
    columns = "Seconds", "Start-up", "µs an item", "Driver, GB", "Largest process, GB", "Accuracy"
    table = Table("The pipeline", *columns, digits=(0, 0, 1, 2, 2, 1))
    for kind in SIZES:
        starts = {}
        for items in SIZES[kind]:
            (sharding, dataset), name = _shard(bench, kind, items), f"{kind}-{items}"
            choices = "--workers", 2, "--register", name, "epochs=2", "refit=false"
            choices += ("tune=false", f"hidden={workload.HIDDEN[kind]}")
            training, model = _job("train_logistic_lda", dataset, *choices)
            night, scores = _night(bench, model, dataset)
            if not starts:
                (starts["shard"], *_), tiny = _shard(bench, kind, _TINY, "--shards", 2)
                (starts["nightly"], *_), _ = _night(bench, model, tiny)
            assert json.loads(Path(scores, "manifest.json").read_text())["rows"] == items
            for stage, (seconds, *memory) in (("shard", sharding), ("nightly", night)):
                each = 1e6 * (seconds - starts[stage]) / items if items == SIZES[kind][-1] else None
                table.add(
                    f"{kind}, {stage}, {items:,}", seconds, starts[stage], each, *memory, None
                )
            epoch, accuracy = _second_epoch(name)
            figures = training[0], training[0] - 2 * epoch, 1e6 * epoch / items, *training[1:]
            table.add(f"{kind}, train, {items:,}", *figures, accuracy)
            shutil.rmtree(dataset)
    return [table]


def _input(bench, kind, items):
    flags = [word for part, name in workload.COLUMNS[kind].items() for word in (f"--{part}", name)]
    return workload.write(bench.kept(f"{kind}-{items}"), kind, items), *flags


def _shard(bench, kind, items, *choices):
    return _job("shard", *_input(bench, kind, items), *choices, "--out", bench.path())


def _night(bench, model, dataset):
    return _job("nightly", model, dataset, "--workers", 2, "--out", bench.path())


def _second_epoch(name):
    """Its seconds, with validation and a checkpoint, and the accuracy on validation authors."""
    from scaleda.integrations.mlflow import store

    with store.connect() as client:
        run = client.get_model_version(name, "1").run_id
        first, second = client.get_metric_history(run, "validation_accuracy")
    return (second.timestamp - first.timestamp) / 1000, 100 * second.value


def _job(name, *arguments):
    """The seconds and the peak private GB of the driver and of any Python process; the output."""
    command = [sys.executable, _JOBS / f"{name}.py", *map(str, arguments)]
    start, peaks = time.perf_counter(), {}
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as driver:
        while driver.poll() is None:
            with suppress(psutil.Error):
                for process in [driver, *driver.children(recursive=True)]:
                    peaks[process.pid] = max(peaks.get(process.pid, 0), _private(process))
            time.sleep(0.25)
        if driver.returncode:
            raise RuntimeError(f"{name} failed.")
        seconds, printed = time.perf_counter() - start, driver.stdout.read().split()[-1]
    return (seconds, peaks[driver.pid], max(peaks.values())), printed


def _private(process):
    """Linux's RssAnon: resident memory that is neither a mapped file nor shared."""
    with suppress(OSError, psutil.Error):
        found = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
        if found and "python" in Path(process.exe()).name:
            return int(found[1]) * 1024 / 1e9
    return 0
