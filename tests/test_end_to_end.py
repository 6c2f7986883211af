"""The jobs, as a team runs them: each a process of its own, with no arguments."""

import json
import os
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

from scaleda.engines.spark import has_java
from tests.support import ROOT

pytestmark = [
    pytest.mark.engines,
    pytest.mark.skipif(not has_java() or os.cpu_count() < 2, reason="needs Java and 2 cores"),
]


def test_spark_to_ray_train_to_mlflow_to_scores(tmp_path):
    def run(job, *arguments):
        command = [sys.executable, ROOT / "jobs" / job, *arguments]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=400)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    dataset = run("shard.py")
    version = run(
        "train_logistic_lda.py", dataset, "--register", "demo-topics", "--workers", "2", "epochs=4"
    )
    scores = run("score.py")

    assert json.loads((tmp_path / scores / "manifest.json").read_text())["model"] == version
    truth = pq.read_table(tmp_path / "home/demo/test.parquet").to_pandas()
    groups = pq.read_table(f"{scores}/groups").to_pandas().set_index("group_id")
    assert len(pq.read_table(f"{scores}/items")) == len(truth)
    assert (groups.label == truth.groupby("module").subpackage.first()[groups.index]).mean() > 0.7
