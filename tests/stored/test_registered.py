"""A model that release de4414e registered in MLflow, and embeddings that it stored."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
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
    """The model's folder in MLflow's store. Its copy of scaleda's code is left to the test."""
    folder = shutil.copytree(V1 / "registered/model", tmp_path / "released")
    (folder / "code").mkdir()
    return folder


@pytest.mark.engines
def test_it_opens_from_the_registry_and_as_a_pyfunc_beside_todays_code(released):
    import mlflow

    from scaleda.integrations.mlflow import store

    registry = json.loads((V1 / "registered/registry.json").read_text())
    with store.connect() as client:
        client.create_registered_model("topics", registry["tags"])
        client.create_model_version("topics", released.as_uri())
        client.set_registered_model_alias("topics", "champion", registry["aliases"]["champion"])
        served = mlflow.pyfunc.load_model("models:/topics@champion")
    model, rows = scaleda.load("models:/topics@champion"), pq.read_table(ROWS)
    assert model.topics_[2]["name"] == "Outer space"
    assert_same_scores(model.assign(rows).items, pq.read_table(EXPECTED))
    assert_same_scores(pa.table(served.predict(rows.to_pandas())), pq.read_table(EXPECTED))


@pytest.mark.engines
def test_a_process_that_serves_it_from_its_own_code_also_serves_todays_models(
    released, cli, tmp_path
):
    from scaleda.integrations.mlflow import store

    archive = subprocess.run(
        ["git", "archive", "de4414e", "scaleda"], cwd=ROOT, capture_output=True
    )
    if archive.returncode:
        pytest.skip("needs the repository's history")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=released / "code", check=True)
    cli("train", "logistic-lda", V1 / "datasets/texts", "epochs=2", "--register", "topics")
    program = """
import sys, mlflow, pandas
mlflow.set_tracking_uri(sys.argv[1])
old = mlflow.pyfunc.load_model("released")
assert "/released/code/" in sys.modules["scaleda"].__file__
new = mlflow.pyfunc.load_model("models:/topics/1")
for name, model in (("old", old), ("new", new)):
    model.predict(pandas.read_parquet(sys.argv[2])).to_parquet(name)
"""
    command = [sys.executable, "-c", program, store.tracking_uri(), ROWS]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert_same_scores(pq.read_table(tmp_path / "old"), pq.read_table(EXPECTED))
    expected = scaleda.load("models:/topics/1").assign(pq.read_table(ROWS)).items
    assert_same_scores(pq.read_table(tmp_path / "new"), expected)
