"""`scaleda serve` beside `mlflow models serve`, and backing off to parents.

Run: python -m benchmarks.serving DATA
"""

import os
import socket
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import urllib3

from benchmarks.harness import NEWS, Bench, Table, percent, scaleda

CLIENTS, REQUESTS = 32, 1000
http = urllib3.PoolManager(maxsize=CLIENTS, retries=False)


def measure(command, path, key, texts):
    """Seconds to the first answer, milliseconds for one text, and requests a second under load."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def ask(text):
        start = time.perf_counter()
        body = {key: [{"text": text}]}
        assert http.request("POST", f"http://127.0.0.1:{port}{path}", json=body).status == 200
        return time.perf_counter() - start

    start, quiet = time.perf_counter(), subprocess.DEVNULL
    server = psutil.Popen(
        [sys.executable, "-m", *map(str, command), "--port", str(port)], stdout=quiet, stderr=quiet
    )
    try:
        while server.poll() is None:
            try:
                ask(texts[0])
                break
            except urllib3.exceptions.NewConnectionError:
                time.sleep(0.02)
        ready, alone = time.perf_counter() - start, statistics.median(map(ask, texts[:300]))
        with ThreadPoolExecutor(CLIENTS) as pool:
            start = time.perf_counter()
            list(pool.map(ask, texts))
            return ready, 1000 * alone, len(texts) / (time.perf_counter() - start)
    finally:
        for process in [*server.children(recursive=True), server]:
            process.kill()


def servers(bench):
    train, test = bench.frames("banking77")
    model = bench.train("logistic-lda", bench.file(train), 0, *NEWS, "--label", "label")
    scaleda("register", model, "bank")
    os.environ["MLFLOW_TRACKING_URI"] = f"sqlite:///{os.environ['SCALEDA_HOME']}/mlflow.db"
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    alias, ours = "models:/bank@champion", ("/assign", "rows")
    table = Table("`banking77`", "Ready, s", "One text, ms", "Requests a second, 32 clients")
    for _ in bench.seeds:
        for name, (command, *api) in {
            "`scaleda serve`, a folder": (["scaleda", "serve", model], *ours),
            "`scaleda serve`, an alias": (["scaleda", "serve", alias], *ours),
            "`mlflow models serve`": (
                ["mlflow", "models", "serve", "-m", alias, "--env-manager", "local"],
                *("/invocations", "dataframe_records"),
            ),
        }.items():
            table.add(name, *measure(command, *api, test.text.tolist()[:REQUESTS]))
    table.print()


def parents(bench):
    train, test = bench.frames("groceries")
    table = Table(
        "`groceries`", "Accuracy", "Of parents", "`ok`, %", "`parent_only`, %", "Precision of both"
    )
    for seed in bench.seeds:
        rows = train.sample(frac=1, random_state=seed)
        has_class = np.arange(len(rows)) < len(rows) / 10
        for name, own in {
            "All labels": rows,
            "A tenth of them": rows[has_class],
            "And the parents of the rest": rows.assign(label=rows.label.where(has_class)),
        }.items():
            columns = *NEWS, "--label", "label", "--parent", "parent"
            model = bench.train("logistic-lda", bench.file(own), seed, *columns)
            found = bench.score(model, bench.file(test), "--precision", 0.9)[-1].loc[test.doc_id]
            rights = [found[n].to_numpy() == test[n].to_numpy() for n in ("label", "parent")]
            is_ok, is_broad = (found.status.to_numpy() == s for s in ("ok", "parent_only"))
            passed = np.where(is_ok, *rights)[is_ok | is_broad]
            table.add(name, *map(percent, (*rights, is_ok, is_broad, passed)))
    table.print()


if __name__ == "__main__":
    parts = {part.__name__: part for part in (servers, parents)}
    bench = Bench(__doc__, list(parts))
    for name in bench.options.only:
        parts[name](bench)
