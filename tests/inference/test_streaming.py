"""Scoring files as they are read, against scoring the same rows from shards."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from scaleda.dataset import pieces
from scaleda.workflows import score, stream
from tests.corpora import tweets
from tests.support import assert_same_scores, before_each_part, flags, read_scores, write

SAME = "rows groups no_evidence rejected unknown_words dataset_content topic_shares novelty".split()


@pytest.fixture(autouse=True)
def _small_pieces(monkeypatch):
    monkeypatch.setattr(stream, "LEAST_BYTES", 4000)
    monkeypatch.setattr(pieces, "SORTED_KEYS", 50)
    monkeypatch.setattr("scaleda.threads.thread_count", lambda: 3)


@pytest.fixture
def sharded(monkeypatch):
    """A list that gets an entry each time that `score` shards its input."""
    calls, shard = [], score.shard_for
    monkeypatch.setattr(score, "shard_for", lambda *given: calls.append(1) or shard(*given))
    return calls


def rows_with_oddities():
    rows = tweets(80, seed=1).to_pydict()
    rows["text"][:3] = None, "the and", "zebra <b>zebra</b> quagga"
    rows["id"][7] = None
    return pa.table(rows)


def with_a_late_row(rows):
    return pa.concat_tables([rows[1:], rows[:1]])


def shuffled(rows):
    return rows.take(np.random.default_rng(0).permutation(len(rows)))


@pytest.mark.parametrize(
    ("arrange", "group"),
    [
        (lambda rows: rows, "author"),
        (shuffled, ""),
        (lambda rows: shuffled(rows[:25]), "author"),  # all in one piece
        (shuffled, "author"),
        (with_a_late_row, "author"),
    ],
)
def test_rows_in_any_order_get_the_scores_of_their_dataset_with_no_shards(
    arrange, group, sharded, cli, tweet_model_folder, tmp_path
):
    rows = write(arrange(rows_with_oddities()), tmp_path / "rows.parquet")
    columns = flags(text="text", group=group, id="id", keep="topic", on_error="skip")
    cli("score", tweet_model_folder, rows, *columns, "--out", tmp_path / "raw")
    assert not sharded
    cli("shard", rows, *columns, "--out", tmp_path / "dataset")
    cli("score", tweet_model_folder, tmp_path / "dataset", "--out", tmp_path / "expected")
    folders = tmp_path / "raw", tmp_path / "expected"
    for table in ("items", "groups"):
        actual, expected = (read_scores(folder, table) for folder in folders)
        assert actual.schema == expected.schema
        assert_same_scores(actual, expected)
    assert pq.read_table(folders[0] / "rejected") == pq.read_table(folders[1] / "rejected")
    actual, expected = (json.loads((f / "manifest.json").read_text()) for f in folders)
    for key in SAME:
        assert actual[key] == pytest.approx(expected[key], abs=1e-5), key


def test_rows_with_no_group_keep_their_order(cli, tweet_model_folder, tmp_path):
    rows = write(table := shuffled(tweets(seed=1)), tmp_path / "rows.parquet")
    cli("score", tweet_model_folder, rows, "--group", "", "--out", tmp_path / "out")
    assert len(list((tmp_path / "out/items").iterdir())) > 3
    assert pq.read_table(tmp_path / "out/items")["item_id"] == table["id"]


@pytest.mark.parametrize("group", ["", "author"])
def test_an_id_that_repeats_far_apart_is_refused(group, cli, tweet_model_folder, tmp_path):
    rows = write(pa.concat_tables([tweets(), tweets()[:1]]), tmp_path / "rows.parquet")
    outcome = cli(
        "score", tweet_model_folder, rows, "--group", group, "--out", tmp_path / "o", status=2
    )
    assert "must name each row once, but it repeats '0'" in outcome.err


def test_files_whose_ids_differ_in_type_give_one_type(cli, tweet_model_folder, tmp_path):
    first = write(pa.table({"id": [1], "author": ["a"], "text": ["oven"]}), tmp_path / "a.parquet")
    other = write(pa.table({"id": ["x"], "author": ["b"], "text": ["bat"]}), tmp_path / "b.parquet")
    cli("score", tweet_model_folder, first, other, "--out", tmp_path / "out")
    assert read_scores(tmp_path / "out", "items")["item_id"].to_pylist() == ["1", "x"]


@pytest.mark.parametrize("arrange", [lambda rows: rows, shuffled])
def test_a_rerun_scores_only_the_pieces_that_are_missing(
    arrange, cli, tweet_model_folder, tmp_path, monkeypatch
):
    rows, scored = write(arrange(tweets()), tmp_path / "rows.parquet"), []

    def fail_once(name):
        scored.append(name)
        if scored.count("part-00005") == 1 and name == "part-00005":
            raise OSError("No space left on device")

    before_each_part(monkeypatch, fail_once)
    cli("score", tweet_model_folder, rows, "--out", tmp_path / "out", status=2)
    assert not (tmp_path / "out/items").exists()
    cli("score", tweet_model_folder, rows, "--out", tmp_path / "out")
    assert (scored.count("part-00000"), scored.count("part-00005")) == (1, 2)
    assert read_scores(tmp_path / "out", "items")["item_id"] == tweets()["id"]


def test_a_bucket_too_large_for_memory_is_scored_from_shards(
    sharded, cli, tweet_model_folder, tmp_path, monkeypatch
):
    monkeypatch.setattr(pieces, "MOST_BUCKET_BYTES", 100)
    rows = write(shuffled(tweets()), tmp_path / "rows.parquet")
    cli("score", tweet_model_folder, rows, "--out", tmp_path / "out")
    assert sharded
    assert read_scores(tmp_path / "out", "items")["item_id"] == tweets()["id"]


def test_a_large_table_is_scored_on_several_threads_as_on_one(tweet_model, monkeypatch):
    expected = tweet_model.assign(rows := tweets(seed=1))
    monkeypatch.setattr("scaleda.threads.thread_count", lambda: 3)
    monkeypatch.setattr("scaleda.inference.sources.BLOCK_BYTES", 3000)
    assert_same_scores(tweet_model.assign(rows).items, expected.items)
