"""Broken nights are caught, and ordinary ones are not."""

import ast
import json
import os
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import scaleda
from scaleda.inference.row_hashes import RowHashes
from scaleda.inputs.columns import Columns
from scaleda.workflows.shares import shares
from tests.corpora import WORDS, tweets
from tests.manual import code_in
from tests.workflows.test_nightly import Scheduler, day

ROWS = 900


def ordinary(number):
    rows = tweets(60, seed=number + 1, size=30).to_pandas()[:ROWS]
    return rows.assign(id=rows.id + 10_000 * number)


BROKEN = {
    "deleted": (lambda: ordinary(2).assign(text="[deleted]"), {"repeated", "unknown_words"}),
    "empty": (lambda: ordinary(2).assign(text=""), {"no_evidence"}),
    "three rows": (lambda: ordinary(2)[:3], {"volume"}),
    "sent again": (lambda: ordinary(1), {"seen"}),
    "sent again with new ids": (lambda: ordinary(1).assign(id=ordinary(2).id), {"seen"}),
    "ids again": (lambda: ordinary(2).assign(id=ordinary(1).id), {"seen"}),
    "old rows of several nights": (
        lambda: pd.concat([ordinary(0)[::6], ordinary(1)[::6], ordinary(2)[:600]]),
        {"seen"},
    ),
}


class CheckedNights(Scheduler):
    FLAGS = ()

    def put(self, number, rows):
        rows.to_parquet(self.folder / f"{day(number)}.parquet")

    def later(self):
        """What the night after the doubtful one answers, and the shares of all nights."""
        self.run(3, None, "--overwrite")
        groups = pd.read_parquet(self.out / f"date={day(3)}/groups")
        return [*groups.confidence, *shares(self.out).sort_values("topic").share]

    def failed(self, number, *more, status=0):
        (night,) = json.loads(self.run(number, None, "--json", *more, status=status).out)["nights"]
        assert night["published"] == (status == 0)
        return {each["check"] for each in night["failed_checks"]}


@pytest.fixture
def nights(cli, tweet_model_folder, tmp_path):
    nights = CheckedNights(cli, tweet_model_folder, tmp_path)
    for number in (0, 1, 3):
        nights.put(number, ordinary(number))
    nights.run(0, 1, "--checks", "strict")
    return nights


@pytest.mark.parametrize("fault", BROKEN)
def test_a_broken_night_is_held_back_and_changes_nothing(fault, nights):
    make, checks = BROKEN[fault]
    nights.put(2, make())
    before = nights.files()
    assert nights.failed(2, status=3) >= checks
    assert nights.files() == before


def test_a_new_models_first_night_is_checked_against_the_old_ones(nights, tmp_path):
    nights.model = tmp_path / "new"
    model = scaleda.LogisticLDA(epochs=2, folds=0, seed=1)
    model.fit(tweets(), text="text", group="author", id="id", label="topic").save(nights.model)
    nights.put(2, ordinary(2).assign(text=lambda rows: rows.id.map("oven xq{0} zq{0}".format)))
    assert "unknown_words" in nights.failed(2, status=3)
    assert not nights.failed(3)


def test_a_night_of_which_most_rows_are_rejected_is_suspect(nights):
    nights.put(2, ordinary(2).assign(author=lambda rows: rows.author.where(rows.id % 2 == 0)))
    assert nights.failed(2, "--on-error", "skip", status=3) == {"rejected"}


@pytest.mark.parametrize("way", ["held back", "suspect", "forgotten"])
def test_a_night_counts_nowhere_until_it_is_accepted(way, nights, cli, monkeypatch):
    monkeypatch.setattr("scaleda.nightly.memory.SNAPSHOT_NIGHTS", 1)
    clean = pytest.approx(nights.later())
    nights.put(2, ordinary(2) if way == "forgotten" else ordinary(2).assign(text="oven"))
    nights.run(2, None, *["--checks", "warn"] * (way == "suspect"), status=3 * (way == "held back"))
    if way == "forgotten":
        cli("forget", nights.out, "--date", day(2))
    assert nights.later() == clean
    for again in ([], ["--checks", "strict"]):
        assert f"{way}, so" in nights.run(2, None, *again, status=3 * (way != "forgotten")).err
    if way != "held back":
        assert "--checks off" in cli("shares", nights.out / f"date={day(2)}", status=2).err
    assert nights.later() == clean
    nights.run(2, None, "--checks", "off")
    assert not nights.failed(2, "--checks", "strict")
    assert nights.later() != clean


NEWS = {
    "drift": lambda rows: rows.assign(
        text=rows.id.map(lambda n: " ".join(WORDS["space"]) + f" {n}")
    ),
    "volume": lambda rows: pd.concat(map(ordinary, range(4, 8))),
    "novelty": lambda rows: rows.assign(
        text=rows.text.where(rows.id % 3 > 0, rows.id.map("war {} tanks oven front".format))
    ),
}


@pytest.mark.parametrize("check", NEWS)
def test_a_night_that_is_only_different_is_news(check, nights):
    clean = pytest.approx(nights.later())
    nights.put(2, NEWS[check](ordinary(2)))
    assert check in nights.failed(2, "--checks", "strict", status=3)
    assert f"{day(2)} differs from the recent nights" in nights.run(2).err
    assert nights.later() != clean


@pytest.mark.parametrize("damage", ["cut", "missing", "altered"])
def test_a_night_with_a_damaged_manifest_is_named_and_can_be_mended(damage, nights, cli):
    clean, file = pytest.approx(nights.later()), nights.out / f"date={day(1)}/manifest.json"
    text = file.read_text()
    file.write_text(text[:200] if damage == "cut" else text.replace('"rows": 900', '"rows": 100'))
    if damage == "missing":
        file.unlink()
    assert f"lack the night of {day(1)}" in nights.run(3, None, "--overwrite", status=2).err
    assert str(day(1)) in cli("shares", nights.out).err
    cli("forget", nights.out, "--date", day(1))
    assert nights.later() != clean
    nights.run(1)
    assert nights.later() == clean


def test_unrelated_topics_are_not_compared_and_their_memory_is_missed(nights, tmp_path):
    columns, said = {"text": "text", "group": "author", "id": "id"}, []
    first, stranger = (
        scaleda.LogisticLDA(4, epochs=3, seed=seed).fit(tweets(), **columns) for seed in (0, 1)
    )
    heir = scaleda.LogisticLDA(epochs=3).fit(tweets(), **columns, start_from=stranger)
    for number, model in enumerate([first, stranger, heir], 2):
        nights.model = tmp_path / f"model{number}"
        model.save(nights.model)
        nights.put(number, ordinary(number))
        said.append(nights.run(number, None, "--json"))
    unrelated, related = (json.loads(each.out)["nights"][0] for each in said[1:])
    assert (unrelated["moved"], unrelated["drift_since_last_night"]) == ([], None)
    assert "lacks the topics of 100% of the night before" in said[1].err
    assert (len(related["moved"]), related["lost"]) == (4, 0)


@pytest.mark.parametrize("fault", ["late rows", "no column"])
def test_one_dates_error_does_not_stop_the_others(fault, nights):
    late = pd.concat([ordinary(1), ordinary(9)[:5]])
    nights.put(1, late if fault == "late rows" else late.drop(columns="text"))
    said = nights.run(0, 3, "--json", status=2)
    assert f"{day(1)} was not scored" in said.err
    assert [night["date"] for night in json.loads(said.out)["nights"]] == [str(day(0)), str(day(3))]


@pytest.mark.parametrize("name", ["forgotten.json", "forgotten-nights.json"])
def test_an_empty_list_of_what_was_forgotten_is_named(name, nights):
    (nights.out / "_memory").mkdir(exist_ok=True)
    (nights.out / "_memory" / name).touch()
    assert f"{name} is damaged" in nights.run(3, status=2).err


def test_a_range_goes_on_after_a_night_that_is_held_back(nights):
    nights.put(2, ordinary(1))
    said = nights.run(2, 3, status=3)
    assert said.out.split() == [str(nights.out / f"date={day(3)}")]
    assert "since the night before" in said.err
    assert "Topics that moved most" in said.err


def test_a_threshold_can_be_set_and_an_accepted_night_counts_as_usual(nights):
    for number in (2, 4):
        nights.put(number, ordinary(number).sample(200, random_state=0))
    assert nights.failed(2, "--checks", "strict", status=3) == {"volume"}
    assert not nights.failed(4, "--threshold", "volume=5")
    assert not nights.failed(2, "--checks", "off")
    nights.put(3, ordinary(3).sample(200, random_state=0))
    assert not nights.failed(3, "--checks", "strict")
    for word, message in (("volum=2", "Did you mean 'volume'"), ("drift", "drift=NUMBER")):
        assert message in nights.run(3, None, "--threshold", word, status=2).err


def test_a_forgotten_night_counts_again_once_it_has_other_rows(nights, cli):
    assert "no published night" in cli("forget", nights.out, "--date", day(9), status=2).err
    cli("forget", nights.out, "--date", day(1))
    without = pytest.approx(nights.later())
    nights.put(1, ordinary(2))
    nights.run(1, None, "--overwrite")
    assert nights.later() != without


def test_the_sketches_of_shards_tell_repeats_and_overlap_among_many_rows():
    def sketch(numbers):
        table = pa.table({"text_0": pa.array(numbers).cast(pa.string())})
        parts = (RowHashes.of(table[n::4], Columns(text="text")) for n in range(4))
        return sum(parts, RowHashes())

    tonight = sketch(np.arange(200_000) % 50_000)
    assert tonight.distinct_contents == pytest.approx(50_000, rel=0.1)
    assert tonight.share_in(sketch(np.arange(35_000, 150_000))) == pytest.approx(0.3, abs=0.07)


def test_the_command_of_the_manuals_airflow_task_holds_a_night_back(nights, cli):
    """Airflow itself is too large to install here."""
    code = ast.parse(code_in("docs/nightly.md", "BashOperator"))
    given = {node.arg: node.value for node in ast.walk(code) if isinstance(node, ast.keyword)}
    command = re.sub(r"\{\{.*\}\}", str(day(2)), given["bash_command"].value)
    places = {
        "models:/topics@champion": nights.model,
        "/data/posts/{date}/": nights.folder / "{date}.parquet",
        "/data/scores": nights.out,
    }
    nights.put(2, ordinary(1))
    words = (places.get(word, word) for word in shlex.split(command)[1:])
    cli(*words, "--no-track", status=3)


@pytest.mark.skipif("SCALEDA_TEST_DATA" not in os.environ, reason="needs the benchmarks' data")
def test_months_of_real_tweets_raise_no_alarm(cli, tmp_path):
    rows = pd.read_parquet(Path(os.environ["SCALEDA_TEST_DATA"], "tweets/train.parquet"))
    first = rows[rows.month.between("2021-01", "2021-04")]
    months = [each for _, each in rows[rows.month.between("2021-05", "2022-04")].groupby("month")]
    columns = {"text": "text", "group": "account", "id": "tweet_id"}
    scaleda.LogisticLDA(20, epochs=2, folds=0).fit(first, **columns).save(tmp_path / "model")
    nights = CheckedNights(cli, tmp_path / "model", tmp_path)
    for number, month in enumerate(months):
        nights.put(number, month)
    assert len(nights.run(0, len(months) - 1, "--checks", "strict").out.split()) == 12
