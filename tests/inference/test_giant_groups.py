"""A group that fills many blocks is scored a block at a time, as if it were held whole."""

import json

import numpy as np
import pyarrow.parquet as pq
import pytest

import scaleda
from scaleda.batching.featuriser import Featuriser
from scaleda.dataset import shard_writer
from tests.corpora import CORPORA
from tests.support import assert_same_scores, flags, read_scores, write

QUICK = {"epochs": 3, "batch_items": 100, "folds": 0}


def with_giant(table):
    authors = table["author"].to_numpy(zero_copy_only=False)
    is_giant = table["topic"].to_numpy(zero_copy_only=False) == "space"
    return table.drop_columns("author").append_column(
        "author", [np.where(is_giant, "g5x", authors)]
    )


@pytest.mark.parametrize(
    ("kind", "corpus", "settings"),
    [
        ("LogisticLDA", "tweets", {}),
        ("LogisticLDA", "tweets", {"ngrams": True}),
        ("LogisticLDA", "tweets", {"task": "multilabel"}),
        ("LogisticLDA", "pins", {}),
        ("LDA", "tweets", {}),
        ("TAM", "tweets", {}),
    ],
)
def test_scores_and_figures_are_those_of_the_whole_group(
    kind, corpus, settings, cli, tmp_path, monkeypatch
):
    make, columns = CORPORA[corpus]
    model = getattr(scaleda, kind)(**QUICK, **settings).fit(make(), **columns, label="topic")
    model.save(tmp_path / "model")
    rows = with_giant(make(200, seed=1, purity=0.4))
    expected, figures = model.assign(rows), model.evaluate(rows, item_label="own_topic")

    sizes, encode = [], Featuriser.encode
    monkeypatch.setattr(Featuriser, "encode", lambda *a: sizes.append(len(a[1])) or encode(*a))
    monkeypatch.setattr(shard_writer, "BLOCK_BYTES", 5000)
    arguments = tmp_path / "model", write(rows, tmp_path / "new.parquet")
    cli("score", *arguments, "--out", tmp_path / "out")
    assert 0 < max(sizes) < 100 < max(expected.groups["n_items"].to_pylist()) / 3

    groups = read_scores(tmp_path / "out", "groups")
    assert_same_scores(read_scores(tmp_path / "out", "items"), expected.items)
    assert_same_scores(groups, expected.groups.sort_by("group_id"))
    assert sum(groups["n_items"].to_pylist()) == len(rows)
    found = json.loads(cli("evaluate", *arguments, *flags(item_label="own_topic"), "--json").out)
    for level in ("groups", "items"):
        for name in {"count", "labelled", "nmi", "micro_f1"} & figures[level].keys():
            assert found[level][name] == pytest.approx(figures[level][name])


def test_its_memory_is_that_of_the_whole_group(cli, tweet_model_folder, tmp_path, monkeypatch):
    make, results = CORPORA["tweets"][0], []
    for day in (1, 2):
        write(with_giant(make(80, seed=day, purity=0.4)), tmp_path / f"2026-01-0{day}.parquet")
    for size in (10**7, 3000):
        monkeypatch.setattr(shard_writer, "BLOCK_BYTES", size)
        dates = flags(date="2026-01-01", until="2026-01-02", out=tmp_path / str(size))
        cli(
            "nightly",
            tweet_model_folder,
            tmp_path / "{date}.parquet",
            *dates,
            "--no-track",
            "--checks=off",
        )
        night = tmp_path / str(size) / "date=2026-01-02"
        results.append((read_scores(night, "items"), pq.read_table(night / "memory")))
    (items, memory), (streamed, streamed_memory) = results
    assert_same_scores(streamed, items)
    assert streamed_memory["group_id"] == memory["group_id"]
    np.testing.assert_allclose(streamed_memory["count"], memory["count"], rtol=1e-4)
