"""A model that the first release registered in MLflow, and embeddings that it stored."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import scaleda
from scaleda.dataset.embeddings import Embeddings, EmbeddingsManifest
from scaleda.storage.location import Location
from tests.support import ROOT, assert_same_scores

V1 = Path(__file__).parent / "v1"
ROWS, EXPECTED = V1 / "new/texts.parquet", V1 / "expected/registered.parquet"


def test_stored_embeddings_open():
    (folder,) = map(Location.of, (V1 / "datasets/embedded/embeddings").iterdir())
    block = Embeddings(folder, EmbeddingsManifest.read(folder)).file("part-00000").read(0)
    vectors = np.stack(block["vector"].to_numpy())
    assert vectors.shape[1] == 384
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-4)


@pytest.fixture
def released(tmp_path):
    """The model's folder in MLflow's store, with its own copy of that release's code."""
    archive = subprocess.run(
        ["git", "archive", "de4414e", "scaleda"], cwd=ROOT, capture_output=True
    )
    if archive.returncode:
        pytest.skip("needs the repository's history")
    folder = shutil.copytree(V1 / "registered/model", tmp_path / "released")
    (folder / "code").mkdir()
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder / "code", check=True)
    return folder


@pytest.mark.engines
def test_it_opens_through_scaleda_and_through_mlflow_in_a_fresh_process(released, tmp_path):
    from scaleda.integrations.mlflow import store

    registry = json.loads((V1 / "registered/registry.json").read_text())
    with store.connect() as client:
        client.create_registered_model("topics", registry["tags"])
        client.create_model_version("topics", released.as_uri())
        client.set_registered_model_alias("topics", "champion", registry["aliases"]["champion"])
    model = scaleda.load("models:/topics@champion")
    assert model.topics_[2]["name"] == "Outer space"
    assert_same_scores(model.assign(pq.read_table(ROWS)).items, pq.read_table(EXPECTED))
    program = """
import sys, mlflow, pandas
mlflow.set_tracking_uri(sys.argv[1])
model = mlflow.pyfunc.load_model("models:/topics@champion")
model.predict(pandas.read_parquet(sys.argv[2])).to_parquet("served")
"""
    command = [sys.executable, "-c", program, store.tracking_uri(), ROWS]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert_same_scores(pq.read_table(tmp_path / "served"), pq.read_table(EXPECTED))
