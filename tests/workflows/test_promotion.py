"""A week in a model's life, on one store: each step needs the one before."""

import json
import re

import pandas as pd
import pytest

import scaleda
from scaleda.integrations.mlflow import store, versions
from tests.corpora import documents, headlines, tweets
from tests.integrations import unity_catalog
from tests.support import before_each_part, flags, write

pytestmark = pytest.mark.engines
COLUMNS = flags(text="text", group="author", id="id", label="topic")


def champion():
    return int(versions.resolve("models:/topics@champion").number)


def test_promotion_rollback_and_nights(cli, tmp_path, monkeypatch):
    def train(name, swap):
        tweets().to_pandas().replace({"topic": swap}).to_parquet(tmp_path / name)
        cli(
            "train",
            "logistic-lda",
            tmp_path / name,
            *COLUMNS,
            "epochs=4",
            "folds=0",
            "--register",
            "topics",
        )

    test = write(tweets(80, seed=1), tmp_path / "test.parquet")
    train("fair.parquet", {"space": "cooking"})
    assert "no earlier champion" in cli("rollback", "topics", status=2).err
    train("worse.parquet", {"space": "cooking", "cooking": "space", "startup": "baseball"})
    assert "Refused" in cli("promote", "topics", test, status=1).err
    assert champion() == 1

    train("better.parquet", {})
    cli("promote", "topics", test, "--margin", 0.4, status=1)
    on_holdout = cli(
        "promote", "topics", tmp_path / "better.parquet", "--margin", 1, "--json", status=1
    )
    assert json.loads(on_holdout.out)["comparison"]["labelled"] < 15
    asked = cli("promote", "topics", test, "--holdout", "--margin", 1, "--json", status=1)
    assert json.loads(asked.out)["comparison"]["is_holdout"]
    assert cli("promote", "topics", test).out.strip() == "models:/topics/3"
    for again in (cli("promote", "topics", test), cli("promote", "topics", test, "--version", 3)):
        assert (again.out, "Already done" in again.err) == ("models:/topics/3\n", True)
    with store.connect() as client:
        refused, promoted = (client.get_model_version("topics", number) for number in "23")
        (report,) = client.list_artifacts(promoted.run_id)
    assert (refused.tags["promotion.outcome"], promoted.tags["promotion.outcome"]) == (
        "refused",
        "promoted",
    )
    assert (
        float(refused.tags["promotion.upper_bound"])
        < 0
        < float(promoted.tags["promotion.lower_bound"])
    )
    assert report.path == "report.html"

    cli("promote", "topics", "--version", 2, "--force")
    assert champion() == 2
    cli("rollback", "topics")
    assert "rolled back to version 3" in cli("promote", "topics", test, status=2).err
    cli("rollback", "topics", "--to", 1)
    assert champion() == 1

    history = json.loads(cli("history", "topics", "--json").out)
    assert [(e["version"], e["event"]) for e in history["events"]] == [
        *((1, "registered"), (2, "registered"), (2, "refused"), (3, "registered")),
        *3 * [(3, "refused")],
        *((3, "promoted"), (2, "forced"), (2, "rolled back"), (3, "rolled back")),
    ]
    assert history["events"][-4]["comparison"]["lower_bound"] > 0
    assert re.search(r"3 +promoted over version 1 +accuracy \d", cli("history", "topics").out)
    with store.connect() as client:
        assert client.get_model_version("topics", "3").tags["rolled_back"].endswith("to version 1")

    def move_the_alias_by_hand(name):
        with store.connect() as client:
            client.set_registered_model_alias("topics", "champion", "3")

    before_each_part(monkeypatch, move_the_alias_by_hand)
    for day in "123":
        write(tweets(8, int(day)), tmp_path / f"2026-01-0{day}.parquet")
    nightly = [
        "nightly",
        "--checks=off",
        "models:/topics@champion",
        tmp_path / "{date}.parquet",
        "--out",
        tmp_path / "out",
    ]
    cli(*nightly, "--date", "2026-01-01", "--until", "2026-01-02")
    cli(*nightly, "--date", "2026-01-03")
    manifests = sorted((tmp_path / "out").glob("date=*/manifest.json"))
    assert [json.loads(file.read_text())["model_version"] for file in manifests] == ["1", "1", "3"]
    with store.connect() as client:
        experiment = client.get_experiment_by_name("scaleda").experiment_id
        (night,) = client.search_runs([experiment], "params.date = '2026-01-03'")
    assert night.data.metrics["groups"] == night.data.metrics["remembered"] == 8
    assert {"rows_per_second", "unknown_words", "drift", "drift_since_last_night"} <= set(
        night.data.metrics
    )
    with store.connect() as client:
        client.delete_model_version("topics", "3")
    cli("rollback", "topics")
    assert champion() == 1


def test_in_unity_catalog_names_hold_ids_are_not_reused_and_retries_are_safe(
    cli, tmp_path, monkeypatch
):
    unity_catalog.install(monkeypatch, f"sqlite:///{tmp_path}/mlflow.db")
    name, frame = "main.text.topics", documents(240).to_pandas()
    frame[frame.topic != "space"].to_parquet(old := tmp_path / "old.parquet")
    train = ["train", "logistic-lda", "--register", name, "epochs=3", "folds=0"]
    cli(*train, old, "--text", "text", "topics=3")
    for seed in (1, 2):
        rows = write(documents(seed=seed), tmp_path / f"{seed}.parquet")
        cli(*(retrain := [*train, rows, "--from", f"models:/{name}@champion", "topics=4"]))
    cli("topics", "rename", f"models:/{name}@champion", "t0", "Mine")
    topics = json.loads(cli("topics", f"models:/{name}/3", "--json").out)
    names = {topic["topic"]: topic["name"] for topic in topics}
    assert (sorted(names), names["t0"]) == (["t0", "t1", "t2", "t4"], "Mine")

    assert cli(*retrain).out == f"models:/{name}/3\n"
    assert "nmi on" in cli("promote", name, write(documents(seed=5), old), "--label", "topic").err
    again = cli(*retrain, "--out", tmp_path / "model")  # from the alias that now names its result
    assert "already registered as version 3" in again.err
    assert len(scaleda.load(tmp_path / "model").topics_) == 4
    cli("rollback", name)
    events = json.loads(cli("history", name, "--json").out)["events"]
    assert [each["event"] for each in events] == [*3 * ["registered"], "promoted", "rolled back"]


def test_a_worse_model_does_not_win_on_the_rows_that_it_trained_on(cli, tmp_path):
    good, poor = headlines(600, clarity=0.1), headlines(300, seed=1, clarity=0.02)
    for name, rows in {"good": good, "poor": poor}.items():
        rows.to_parquet(file := tmp_path / f"{name}.parquet")
        cli(
            "train",
            "logistic-lda",
            file,
            *flags(text="text", label="topic"),
            "folds=0",
            "--register",
            "topics",
        )
    reworded = poor.assign(text=poor.text.str.replace(r"^(\S+ ){8}", r"\g<0>new ", regex=True))
    files = [
        pd.concat([poor, headlines(1, seed=2)]),
        poor[10:],
        poor.assign(text=poor.text + " "),
        reworded,
    ]
    for rows in files:
        rows.to_csv(file := tmp_path / "rows.csv")
        assert "Compare them on new data" in cli("promote", "topics", file, status=2).err
    pd.concat([poor] * 3 + [headlines(200, seed=3)]).to_csv(file)
    compared = json.loads(cli("promote", "topics", file, "--json", status=1).out)["comparison"]
    assert 200 <= compared["labelled"] < 230
    assert champion() == 1
