"""Real deaths and refused writes. Those of Ray's and Spark's processes are in `engines/`."""

import json
import re
import shutil
import socket

import pytest

from scaleda.estimators.base import saved_model
from tests.corpora import tweets
from tests.processes import KILLED, cap_files, kill_at, run
from tests.support import flags, read_scores, write

COLUMNS = flags(text="text", group="author", id="id", label="topic")
QUICK = ["epochs=4", "batch_items=200", "word_dimensions=16", "checkpoint_seconds=0", "folds=0"]


def files(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def published(folder):
    """What a reader finds, by the manifest; None if there is none."""
    if not (folder / "manifest.json").exists():
        return None
    names = json.loads((folder / "manifest.json").read_text())["files"]
    return {name: (folder / name).read_bytes() for name in names}


@pytest.fixture(params=["shard", "score"])
def replacing(request, cli, tweet_model_folder, tmp_path):
    """A command that replaces an earlier result in `out`, that result, and its own."""
    old, new = (write(tweets(seed=seed), tmp_path / f"{seed}.parquet") for seed in (1, 2))
    cli("shard", new, *COLUMNS, "--shards", 3, "--out", tmp_path / "dataset")
    commands = {
        "shard": [["shard", rows, *COLUMNS, "--shards", 3] for rows in (old, new)],
        "score": [["score", tweet_model_folder, rows] for rows in (old, tmp_path / "dataset")],
    }[request.param]
    for command, name in zip(commands, ("out", "unbroken"), strict=True):
        cli(*command, "--out", tmp_path / name)
    (tmp_path / "out/notes.txt").write_text("precious")
    results = (published(tmp_path / name) for name in ("out", "unbroken"))
    return [*commands[1], "--out", tmp_path / "out", "--overwrite"], *results


def assert_completed(cli, command, out, expected):
    cli(*command)
    assert published(out) == expected
    assert set(files(out)) == {*expected, "manifest.json", "notes.txt"}


@pytest.mark.parametrize(
    ("ending", "count", "earlier_stays"),
    [
        ("part-00001.parquet", 1, True),
        ("manifest.json", 1, True),
        ("part-00002.parquet", 3, False),
        ("out/manifest.json", 1, False),
    ],
    ids=["while writing", "before publishing", "while moving", "before the manifest"],
)
def test_a_killed_command_leaves_no_half_result_and_a_rerun_completes_it(
    ending, count, earlier_stays, replacing, cli, tmp_path
):
    command, earlier, expected = replacing
    assert run(command, tmp_path / "log", (kill_at, ending, count))[0] == KILLED
    assert published(tmp_path / "out") == (earlier if earlier_stays else None)
    assert_completed(cli, command, tmp_path / "out", expected)


def test_without_room_the_earlier_result_stays(replacing, cli, tmp_path):
    command, earlier, expected = replacing
    status, said = run(command, tmp_path / "log", (cap_files, 4096))
    assert (status, said.count("\n")) == (2, 1)
    assert "Cannot write" in said
    assert published(tmp_path / "out") == earlier
    assert_completed(cli, command, tmp_path / "out", expected)


def test_a_killed_night_blocks_nothing_and_counts_once(cli, tweet_model_folder, tmp_path):
    for day in (1, 2):
        write(tweets(20, seed=day), tmp_path / f"2026-01-0{day}.parquet")
    command = [
        "nightly",
        tweet_model_folder,
        tmp_path / "{date}.parquet",
        "--no-track",
        "--checks=off",
    ]
    command += ["--date", "2026-01-01", "--until", "2026-01-02", "--out"]
    dying = kill_at, "date=2026-01-01/manifest.json"
    assert run([*command, tmp_path / "out"], tmp_path / "log", dying)[0] == KILLED
    for name in ("out", "unbroken"):
        cli(*command, tmp_path / name)
    first, second = (tmp_path / name / "date=2026-01-02" for name in ("out", "unbroken"))
    assert read_scores(first, "items") == read_scores(second, "items")


@pytest.mark.engines
def test_a_killed_driver_resumes_to_the_same_weights_one_run_and_one_version(cli, tmp_path):
    from scaleda.integrations.mlflow import store

    rows = write(tweets(), tmp_path / "rows.parquet")
    command = ["train", "logistic-lda", rows, *COLUMNS, *QUICK]
    registering = [*command, "--register", "topics"]
    assert run(registering, tmp_path / "log", (kill_at, "checkpoint.safetensors", 9))[0] == KILLED
    assert "Resuming" in cli(*registering).err
    unbroken = cli(*command, "holdout=true", "--no-track").out.strip()
    resumed, expected = (saved_model(m) for m in ("models:/topics@champion", unbroken))
    assert resumed.fingerprint == expected.fingerprint
    with store.connect() as client:
        runs = client.search_runs([client.get_experiment_by_name("scaleda").experiment_id])
        assert [run.info.status for run in runs] == ["FINISHED"]
        assert len(client.search_model_versions("name = 'topics'")) == 1


def test_other_data_never_resumes_an_old_checkpoint(cli, tmp_path):
    rows = write(tweets(), tmp_path / "rows.parquet")
    command = ["train", "logistic-lda", rows, *COLUMNS, *QUICK, "--no-track"]
    assert run(command, tmp_path / "log", (kill_at, "checkpoint.safetensors", 3))[0] == KILLED
    write(tweets(seed=1), rows)
    assert "Resuming" not in cli(*command).err


@pytest.mark.parametrize("name", ["weights.safetensors", "vocabulary.json", "manifest.json"])
def test_a_cut_model_file_is_refused_by_name(name, cli, tweet_model_folder, tmp_path):
    file = shutil.copytree(tweet_model_folder, tmp_path / "model") / name
    file.write_bytes(file.read_bytes()[:-7])
    assert name in cli("topics", tmp_path / "model", status=2).err


def test_without_java_or_a_gpu_the_message_says_what_exists(cli, tmp_path, monkeypatch):
    rows = write(tweets(4), tmp_path / "rows.parquet")
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    for command, message in (
        (["shard", rows, "--engine", "spark"], "needs Java 17 or later, and none was found"),
        (["train", "logistic-lda", rows, "--gpu"], "finds no CUDA device"),
    ):
        status, said = run([*command, *COLUMNS, "--out", tmp_path / "out"], tmp_path / "log")
        assert (status, message in said) == (2, True), said


@pytest.mark.engines
def test_with_mlflow_unreachable_only_a_run_that_must_register_stops(cli, tmp_path, monkeypatch):
    command = ["train", "logistic-lda", write(tweets(), tmp_path / "a.parquet"), *COLUMNS, *QUICK]
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{unanswered.getsockname()[1]}")
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        assert "goes on untracked" in cli(*command).err
        assert "MLflow" in cli(*command, "--register", "topics", status=2).err


def test_a_workbook_that_cannot_be_written_is_named_without_a_traceback(
    cli, tweet_model_folder, tmp_path
):
    cli(
        "shard", write(tweets(400), tmp_path / "rows.parquet"), *COLUMNS, "--out", tmp_path / "data"
    )
    command = [
        "score",
        tweet_model_folder,
        tmp_path / "data",
        "--format",
        "xlsx",
        "--out",
        tmp_path / "out",
    ]
    status, said = run(command, tmp_path / "log", (cap_files, 300_000))
    assert (status, said.count("\n")) == (2, 1), said
    assert re.search(r"Cannot write .*out/.*items\.xlsx", said)
