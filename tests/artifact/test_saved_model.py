import shutil

import pyarrow as pa
import pytest

import scaleda
from scaleda.inputs.columns import Columns
from scaleda.storage.location import Location
from scaleda.text import tokeniser
from scaleda.workflows.shard import FileTables, shard
from tests.corpora import tweets
from tests.support import ROOT, assert_same_scores, make_dataset, read_scores


@pytest.mark.parametrize("name", ["weights.safetensors", "vocabulary.json", "topics.json"])
def test_an_altered_model_file_is_refused_by_name(name, tweet_model_folder, tmp_path):
    file = shutil.copytree(tweet_model_folder, tmp_path / "model") / name
    file.write_bytes(file.read_bytes()[:-2] + b"!!")
    with pytest.raises(scaleda.ScaledaError, match=f"{name} was cut or altered"):
        scaleda.load(file.parent)


def test_words_of_another_tokeniser_are_not_used(tweet_model, tweet_model_folder, cli, tmp_path):
    new = tweets(8, seed=1).to_pandas().assign(text=lambda rows: rows.text.str.replace(" ", r"\n"))
    new.to_csv(rows := tmp_path / "new.csv")
    tables = FileTables([str(rows)], Columns(text="text", group="author", id="id"))
    dataset = shard(tables, Location.of(tmp_path / "old"), tokeniser=1)
    cli("score", tweet_model_folder, dataset.folder, "--out", tmp_path / "scores")
    expected = tweet_model.assign(pa.Table.from_pandas(new.astype(str))).items.sort_by("item_id")
    assert_same_scores(read_scores(tmp_path / "scores", "items"), expected)
    assert shard(tables, dataset.folder).manifest.tokeniser == 1  # the same request is not refused


def test_a_model_keeps_the_tokeniser_of_its_dataset(cli, tmp_path):
    stored = ROOT / "tests/stored/v1"
    cli("train", "logistic-lda", stored / "datasets/texts", "--no-track", "--out", tmp_path / "new")
    rows = {"author": ["a", "b"], "text": [r"x\norbit", "x orbit"]}
    for folder in (stored / "models/texts", tmp_path / "new"):
        assert scaleda.load(folder).assign(rows).items["status"].to_pylist() == [
            "no_evidence",
            "ok",
        ]


def test_a_newer_tokeniser_is_refused(tweet_model_folder, cli, tmp_path, monkeypatch):
    dataset = make_dataset(tweets(8), tmp_path, text="text", group="author", label="topic")
    monkeypatch.setattr(tokeniser, "VERSION", 1)
    assert "Upgrade scaleda" in cli("train", "logistic-lda", dataset.folder, status=2).err
    assert "version 3 of the tokeniser" in cli("topics", tweet_model_folder, status=2).err


@pytest.mark.parametrize(
    ("old", "new"), [('"alpha": ', '"alpha": 8'), ('"format_version": 3', '"format_version": 2')]
)
def test_a_manifest_with_one_digit_changed_is_refused(old, new, tweet_model, tmp_path):
    tweet_model.save(tmp_path)
    text = (file := tmp_path / "manifest.json").read_text()
    file.write_text(text.replace(f"{old}0", old, 1).replace(old, new, 1))
    with pytest.raises(scaleda.ScaledaError, match=r"manifest\.json was altered"):
        scaleda.load(tmp_path)
