"""The jobs, as a team runs them: each a process of its own, with no arguments."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pyarrow.parquet as pq
import pytest

from scaleda.integrations.spark.session import has_java
from tests.support import ROOT

pytestmark = [
    pytest.mark.engines,
    pytest.mark.ray,
    pytest.mark.skipif(not has_java() or os.cpu_count() < 2, reason="needs Java and 2 cores"),
]


def look(process, addresses, programs):
    """Note where the process and its children listen, and what they run."""
    with suppress(psutil.Error):
        for each in [process, *process.children(recursive=True)]:
            sockets = (c for c in each.net_connections() if c.status == psutil.CONN_LISTEN)
            addresses.update(c.laddr.ip.removeprefix("::ffff:") for c in sockets)
            programs.update(os.path.basename(word) for word in each.cmdline())


def test_spark_to_ray_train_to_mlflow_to_scores_on_loopback_only(tmp_path):
    addresses, programs = set(), set()

    def run(job, *arguments):
        command = [sys.executable, ROOT / "jobs" / job, *arguments]
        with psutil.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
            deadline = time.monotonic() + 400
            while process.poll() is None and time.monotonic() < deadline:
                look(process, addresses, programs)
                time.sleep(1)
            if process.poll() is None:
                process.kill()
            assert process.wait() == 0
            return process.stdout.read().strip()

    dataset = run("shard.py")
    version = run(
        "train_logistic_lda.py", dataset, "--register", "demo-topics", "--workers", "2", "epochs=4"
    )
    scores = run("score.py")

    assert addresses == {"127.0.0.1"}
    assert ("raylet" in programs, "dashboard.py" in programs) == (True, False)
    assert json.loads((tmp_path / scores / "manifest.json").read_text())["model"] == version
    truth = pq.read_table(tmp_path / "home/demo/test.parquet").to_pandas()
    groups = pq.read_table(f"{scores}/groups").to_pandas().set_index("group_id")
    assert len(pq.read_table(f"{scores}/items")) == len(truth)
    assert (groups.label == truth.groupby("module").subpackage.first()[groups.index]).mean() > 0.7
