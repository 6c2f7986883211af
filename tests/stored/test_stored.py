"""What earlier code stored opens whole, and gives the results that it gave then."""

import json
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import safetensors.torch

import scaleda
from scaleda.estimators.base import saved_model
from scaleda.inference.manifest import ScoresManifest
from scaleda.storage.location import Location
from scaleda.training.checkpoint import Checkpoint
from tests.stored.write import INTERRUPTED, LAST_NIGHT, MODELS, NIGHTLY
from tests.support import assert_same_scores, read_scores


@pytest.fixture(autouse=True, params=sorted(Path(__file__).parent.glob("v*")), ids=lambda p: p.name)
def _inside_a_copy(request, tmp_path, monkeypatch):
    shutil.copytree(request.param, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", MODELS)
def test_a_model_gives_its_answers(name):
    if not Path(f"models/{name}").exists():
        pytest.skip("this format had no such model")
    groups = scaleda.load(f"models/{name}").assign(pq.read_table(f"new/{name}.parquet")).groups
    expected = pq.read_table(f"expected/{name}.parquet")
    assert_same_scores(groups, expected)
    labels = expected["label"].to_pylist()
    assert groups["label"].to_pylist() == (pytest.approx(labels) if name == "numbers" else labels)


def test_a_topic_keeps_its_name():
    assert scaleda.load("models/texts").topics_[4]["name"] == "Other things"


@pytest.mark.parametrize("name", ["texts", "vectors"])
def test_a_dataset_gives_its_scores(name, cli):
    cli("score", f"models/{name}", f"datasets/{name}", "--out", "again")
    for table in ("items", "groups"):
        assert_same_scores(read_scores("again", table), read_scores(f"scores/{name}", table))
    old, new = (ScoresManifest.read(Location.of(path)) for path in (f"scores/{name}", "again"))
    assert (new.rows, new.model_fingerprint) == (old.rows, old.model_fingerprint)
    assert new.dataset_content == old.dataset_content


def test_the_group_memory_informs_the_next_night(cli):
    assert "3 groups were remembered" in cli(*NIGHTLY, *LAST_NIGHT).err
    night = pq.read_table("nights/date=2026-01-04/groups")
    assert_same_scores(night, pq.read_table("expected/night.parquet"))


def test_a_checkpoint_resumes_where_it_stood(cli):
    (file,) = Path("home/checkpoints").glob("*/checkpoint.safetensors")
    stored, raw = Checkpoint.read(Location.of(file)), safetensors.torch.load_file(file)
    opened = [*stored.model.values(), *stored.optimiser.values(), *stored.best.values()]
    assert sorted(str(t.tolist()) for t in opened) == sorted(str(t.tolist()) for t in raw.values())
    outcome = cli(*INTERRUPTED)
    assert "Resuming" in outcome.err
    assert "Epoch 1/3" not in outcome.err
    history = saved_model(outcome.out.strip()).manifest.history
    # The epochs that follow are those of the release. The refit then starts from new weights.
    expected = json.loads(Path("expected/history.json").read_text())
    assert history[0] == stored.state.history[0]
    assert list(history) == [pytest.approx(epoch, abs=1e-4) for epoch in expected]
