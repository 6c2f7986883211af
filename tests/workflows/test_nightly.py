import json
import os
import shutil
import signal
import subprocess
import sys
import time
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import scaleda
from scaleda.estimators.base import saved_model
from scaleda.nightly.memory import NightlyMemory
from scaleda.nightly.nights import Nights
from scaleda.storage.location import Location
from tests.corpora import WORDS, tweets
from tests.support import assert_same_scores, before_each_part, flags, read_scores, write

COLUMNS = {"text": "text", "group": "author", "id": "id"}
PAST = {"fan": " ".join(WORDS["baseball"][:4]), "founder": " ".join(WORDS["startup"][:4])}


def day(number):
    return date(2026, 1, 1) + timedelta(number)


class Scheduler:
    def __init__(self, cli, model, folder):
        self.cli, self.model, self.folder, self.out = cli, model, folder, folder / "out"

    def put(self, number, texts, copies=1):
        rows = [(author, text) for author, text in texts.items() for _ in range(copies)]
        table = pa.table(dict(zip(("author", "text"), zip(*rows, strict=True), strict=True)))
        write(table, self.folder / f"{day(number)}.parquet")

    FLAGS = ("--checks", "off")  # these nights repeat a few texts

    def command(self, first, last=None):
        dates = flags(date=day(first), until=day(last or first), out=self.out)
        return [
            "nightly",
            self.model,
            self.folder / "{date}.parquet",
            *dates,
            "--no-track",
            *self.FLAGS,
        ]

    def run(self, first, last=None, *more, status=0):
        return self.cli(*self.command(first, last), *more, status=status)

    def topics(self, number):
        items = read_scores(self.out / f"date={day(number)}", "items").to_pydict()
        return dict(zip(items["group_id"], items["topic"], strict=True))

    def manifest(self, number):
        return json.loads((self.out / f"date={day(number)}/manifest.json").read_text())

    def recalled(self, number, half_life=None, model=None):
        """How many items the night would know of each author."""
        memory = NightlyMemory(Nights(Location.of(self.out))).before(day(number), half_life)
        counts = memory.read(saved_model(model or self.model), pa.array(PAST), 0, 1)
        return pytest.approx(counts.sum(1).tolist(), abs=0.1)

    def files(self):
        return {path: path.read_bytes() for path in self.out.rglob("*") if path.is_file()}


@pytest.fixture
def nights(cli, tweet_model_folder, tmp_path):
    nights = Scheduler(cli, tweet_model_folder, tmp_path)
    nights.put(0, PAST, copies=8)
    nights.put(1, dict.fromkeys(PAST, "great pitch"))
    return nights


def test_tonights_one_tweet_is_read_in_the_light_of_its_authors_history(nights):
    nights.run(0, 1)
    assert nights.topics(1) == {"fan": "baseball", "founder": "startup"}
    assert (nights.manifest(1)["rows"], nights.manifest(1)["remembered"]) == (2, 2)
    nights.run(1, 1, "--no-memory", "--overwrite")
    assert len(set(nights.topics(1).values())) == 1


@pytest.mark.parametrize("half_life", [None, 0.5])
def test_assign_with_the_folder_answers_as_the_next_night_does(half_life, nights, tweet_model):
    nights.run(0)
    before, rows = nights.files(), pq.read_table(nights.folder / f"{day(1)}.parquet")
    online = tweet_model.assign(rows, memory=nights.out, half_life=half_life).groups
    assert nights.files() == before
    nights.run(1, 1, *(["--half-life", half_life] if half_life else []))
    assert_same_scores(online, read_scores(nights.out / f"date={day(1)}", "groups"))


def test_a_rerun_changes_nothing_and_never_counts_a_night_twice(nights):
    nights.run(0, 1)
    before = nights.files()
    assert "already published" in nights.run(0, 1).err
    assert nights.files() == before
    nights.run(0, 1, "--overwrite")
    assert nights.recalled(2) == [9, 9]


def test_late_rows_are_refused_until_the_night_is_replaced(nights):
    nights.run(0, 1)
    nights.put(0, PAST, copies=8)
    nights.run(0)  # the same rows in a newer file
    nights.put(0, PAST, copies=10)
    assert "now has 20" in nights.run(0, status=2).err
    later = nights.manifest(1)
    nights.run(0, 0, "--overwrite")
    assert nights.recalled(2) == [11, 11]
    assert nights.manifest(1) == later


def test_a_backfill_sees_no_later_night_and_joins_the_memory(nights):
    nights.run(1)
    nights.run(0)
    assert [nights.manifest(number)["remembered"] for number in (0, 1)] == [0, 0]
    assert nights.recalled(2) == [9, 9]


@pytest.mark.parametrize("half_life", [None, 3])
def test_snapshots_in_any_buckets_hold_what_the_nights_do(half_life, nights, monkeypatch):
    monkeypatch.setattr("scaleda.nightly.memory.SNAPSHOT_NIGHTS", 2)
    monkeypatch.setattr("scaleda.nightly.memory.BUCKET_ROWS", 4)
    sizes = dict.fromkeys(range(2, 9), 1) | {0: 8, 1: 1}
    for number in range(2, 9):
        nights.put(number, PAST)
    decay = ["--half-life", half_life] if half_life else []

    def expected():
        return 2 * [sum(n * 0.5 ** ((12 - at) / (half_life or np.inf)) for at, n in sizes.items())]

    nights.run(0, 8, *decay)
    assert len(list((nights.out / "_memory").glob("snapshot-*"))) == 2
    assert nights.recalled(12, half_life) == expected()
    nights.put(2, PAST, copies=30)  # under both snapshots
    nights.run(2, 2, "--overwrite", *decay)
    sizes[2] = 30
    assert nights.recalled(12, half_life) == expected()


def test_nights_in_different_numbers_of_shards_remember_alike(cli, tweet_model_folder, tmp_path):
    def second_night(*counts):
        out = tmp_path / f"out{counts}"
        for number, shards in enumerate(counts):
            rows, data = write(tweets(30, number), tmp_path / "rows.parquet"), f"{out}-{number}"
            cli("shard", rows, *flags(**COLUMNS, shards=shards, out=data))
            cli(
                "nightly",
                tweet_model_folder,
                data,
                *flags(date=day(number), out=out, checks="off"),
                "--no-track",
            )
        return read_scores(out / f"date={day(1)}", "items")

    expected = second_night(1, 1)
    for counts in [(4, 2), (4, 6)]:
        assert_same_scores(expected, second_night(*counts))


def test_labels_carry_over_to_any_model_and_discovered_topics_only_to_heirs(nights, tmp_path):
    def save(name, model):
        model.save(tmp_path / name)
        return tmp_path / name

    nights.run(0)
    other = scaleda.LogisticLDA(epochs=2, folds=0, seed=1).fit(tweets(), **COLUMNS, label="topic")
    assert nights.recalled(1, model=save("other", other)) == [8, 8]

    first, stranger = (
        scaleda.LogisticLDA(4, epochs=3, folds=0, seed=s).fit(tweets(), **COLUMNS) for s in (0, 1)
    )
    heir = scaleda.LogisticLDA(seed=2).fit(tweets(seed=3), **COLUMNS, start_from=first)
    nights.model = save("first", first)
    nights.run(0, 0, "--overwrite")
    assert nights.recalled(1, model=save("stranger", stranger)) == [0, 0]
    nights.model = save("heir", heir)  # a promotion
    assert nights.recalled(1) == [8, 8]
    nights.run(0, 1)
    assert [nights.manifest(n)["model"] for n in (0, 1)] == [
        str(tmp_path / "first"),
        str(nights.model),
    ]
    assert nights.recalled(2, model=tmp_path / "first") == [9, 9]  # a rollback


def test_a_forgotten_group_is_erased_and_stays_so(nights, cli, monkeypatch):
    monkeypatch.setattr("scaleda.nightly.memory.SNAPSHOT_NIGHTS", 1)
    nights.put(2, PAST)
    nights.run(0, 2)
    outcome = cli("forget", nights.out, "fan", "nobody")
    assert "Forgot fan" in outcome.err
    assert "nothing of nobody" in outcome.err
    assert outcome.err.count("has published scores of 'fan'") == 3
    assert "holds some of its training rows" not in outcome.err
    kept = [pq.read_table(file)["group_id"] for file in nights.out.rglob("memory/*.parquet")]
    assert len(kept) == 4
    assert {name for ids in kept for name in ids.to_pylist()} == {"founder"}
    nights.run(0, 0, "--overwrite")
    nights.put(3, PAST)
    nights.run(3)
    assert nights.recalled(4) == [1, 11]


def test_a_failed_night_publishes_nothing_and_its_rerun_skips_finished_shards(nights, monkeypatch):
    monkeypatch.setattr("scaleda.workflows.shard.shard_count", lambda size: 4)
    write(tweets(40), nights.folder / f"{day(0)}.parquet")
    scored = []

    def fail_once(name):
        scored.append(int(name[-1]))
        if len(scored) == 3:
            raise OSError("No space left on device")

    before_each_part(monkeypatch, fail_once)
    nights.run(0, status=2)
    assert [path.name[0] for path in (nights.out / f"date={day(0)}").iterdir()] == ["_"]
    nights.run(0)
    assert scored == [0, 1, 2, 2, 3]
    assert read_scores(nights.out / f"date={day(0)}", "items")["item_id"].equals(tweets(40)["id"])


def test_a_second_run_is_refused_until_the_first_is_dead(nights):
    hold = (
        "import sys, time; from scaleda.storage.lease import *\n"
        "with Lease(Location.of(sys.argv[1]), 600): print(flush=True); time.sleep(600)"
    )
    with subprocess.Popen(
        [sys.executable, "-c", hold, nights.out], stdout=subprocess.PIPE
    ) as first:
        try:
            first.stdout.readline()
            assert (
                f"holds the lease on {nights.out}: process {first.pid}"
                in nights.run(0, status=2).err
            )
        finally:
            os.kill(first.pid, signal.SIGKILL)
    nights.run(0)


def test_a_run_that_is_terminated_gives_up_its_lease(nights, monkeypatch):
    before_each_part(monkeypatch, lambda _: os.kill(os.getpid(), signal.SIGTERM))
    nights.run(0, status=128 + signal.SIGTERM)
    assert not list(nights.out.rglob("_lease/*"))


def test_a_run_whose_lease_ran_out_does_not_publish(nights, monkeypatch):
    now = time.time
    before_each_part(monkeypatch, lambda _: monkeypatch.setattr(time, "time", lambda: now() + 1000))
    assert "ran out" in nights.run(0, status=2).err
    assert not (nights.out / f"date={day(0)}/manifest.json").exists()


@pytest.mark.parametrize(
    "stamps",
    [
        ["2026-01-01", "2026-01-03T08:00:00", " 2026-01-03 23:59"],
        [day(0), day(2), day(2)],
        pd.to_datetime(["2026-01-02 00:30", "2026-01-03 12:00", "2026-01-04 00:30"]).tz_localize(
            "CET"
        ),
    ],
)
def test_a_date_column_chooses_each_nights_rows(stamps, nights, cli, tmp_path):
    rows = write(
        pa.table({"author": list("aab"), "text": 3 * ["oven"], "at": stamps}),
        tmp_path / "r.parquet",
    )
    command = ["nightly", nights.model, rows, "--out", nights.out, "--no-track", "--date", day(0)]
    assert "same rows" in cli(*command, "--until", day(2), status=2).err
    outcome = cli(*command, "--until", day(2), "--date-column", "at")
    assert f"Nothing is published for {day(1)}" in outcome.err
    assert sorted(path.name for path in nights.out.glob("date=*")) == [
        f"date={day(n)}" for n in (0, 2)
    ]
    assert [nights.manifest(number)["rows"] for number in (0, 2)] == [1, 2]
    assert "not a date" in cli(*command, "--date-column", "text", "--overwrite", status=2).err


def test_a_night_with_no_input_is_an_error(nights):
    assert "no rows from 2026-01-06" in nights.run(5, status=2).err


def test_unknown_words_and_drift_are_measured(nights):
    nights.put(2, {"fan": "the oven zzz"})
    write(tweets(seed=1), nights.folder / f"{day(3)}.parquet")
    nights.run(2, 3)
    odd, usual = nights.manifest(2), nights.manifest(3)
    assert (odd["unknown_words"], usual["unknown_words"]) == (0.5, 0)
    assert odd["drift"] > 0.5 > 0.1 > usual["drift"]


def test_a_damaged_memory_is_refused_by_name(nights):
    nights.run(0)
    (file,) = nights.out.rglob("memory/*.parquet")
    file.write_bytes(file.read_bytes()[:-20])
    assert str(file) in nights.run(1, status=2).err


def test_a_night_with_half_of_its_input_stops_the_range(nights):
    command = nights.command(0, 1)
    command.insert(3, nights.folder / "other-{date}.parquet")
    assert "does not exist" in nights.cli(*command, status=2).err
    assert not list(nights.out.rglob("manifest.json"))


def test_an_input_with_no_date_draws_a_warning_beside_other_nights(nights):
    nights.run(0)
    shutil.copytree(nights.out / f"date={day(0)}", nights.out / f"date={day(0)}.bak")
    command = nights.command(1)
    command[2] = nights.folder / f"{day(0)}.parquet"
    assert "counts that twice" in nights.cli(*command).err


def test_a_skipped_row_with_no_date_does_not_stop_a_backfill(nights, cli, tmp_path):
    table = pa.table({"author": ["a", "b"], "text": ["oven", "bat"], "at": [None, day(1)]})
    command = nights.command(0, 1)
    command[2] = write(table, tmp_path / "rows.parquet")
    cli(*command, "--date-column", "at", "--on-error", "skip")
    assert (nights.manifest(1)["rows"], nights.manifest(1)["rejected"]) == (1, 1)


@pytest.mark.parametrize("group", ["author", ""])
def test_default_ids_differ_between_nights_whose_files_have_one_name(group, nights, tmp_path):
    for number in (0, 1):
        (tmp_path / str(day(number))).mkdir()
        write(pa.table({"author": ["a"], "text": ["oven"]}), tmp_path / f"{day(number)}/p.parquet")
    command = nights.command(0, 1)
    command[2] = tmp_path / "{date}"
    nights.cli(*command, "--group", group)
    items = pa.concat_tables(map(pq.read_table, sorted(nights.out.glob("date=*/items"))))
    ids = [f"{day(number)}/p.parquet:0" for number in (0, 1)]
    assert items["item_id"].to_pylist() == ids
    assert items["group_id"].to_pylist() == (["a", "a"] if group else ids)
