import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from scaleda import ScaledaError
from scaleda.arrays.hashing import hash_bytes, split_position, splitmix64
from scaleda.dataset import shard_writer
from scaleda.dataset.dataset import Dataset
from tests.corpora import documents, tweets
from tests.support import make_dataset, rows_of, shard_file, write

COLUMNS = {"text": "text", "group": "author", "id": "id", "label": "topic"}


def test_the_hashes_are_the_published_ones():
    assert hash_bytes(pa.array(["", "a", "foobar"])).tolist() == [
        0xCBF29CE484222325,
        0xAF63DC4C8601EC8C,
        0x85944171F73967E8,
    ]
    assert splitmix64(np.zeros(1, np.uint64), 1).tolist() == [0xE220A8397B1DCDAF]


def test_splits_are_even_for_ids_that_count_up():
    positions = split_position(hash_bytes(pa.array(map(str, range(20_000)))))
    np.testing.assert_allclose(np.histogram(positions, 10, (0, 1))[0], 2000, rtol=0.08)


def test_every_row_is_kept_and_no_group_spans_shards(tmp_path):
    table = tweets()
    dataset = make_dataset(table, tmp_path, shards=5, **COLUMNS)
    groups = [g for n in range(5) for g in dataset.shard(n).groups["group_id"].to_pylist()]
    assert sorted(groups) == sorted(set(table["author"].to_pylist()))
    rows = rows_of(dataset)
    assert dict(
        zip(rows["item_id"].cast("int64").to_pylist(), rows["text_0"].to_pylist(), strict=True)
    ) == dict(enumerate(table["text"].to_pylist()))


def test_row_order_and_id_type_do_not_matter(tmp_path):
    table = tweets()
    other = table.drop_columns("id").append_column("id", table["id"].cast(pa.string()))[::-1]
    first = shard_file(write(table, tmp_path / "a.parquet"), 3, **COLUMNS)
    second = shard_file(write(other, tmp_path / "b.parquet"), 3, **COLUMNS)
    assert first.manifest.fingerprint == second.manifest.fingerprint
    assert (first.manifest.types["item_id"], second.manifest.types["item_id"]) == (
        "int64",
        "string",
    )


def test_rows_with_no_id_keep_their_split_when_they_move(tmp_path):
    table = documents()
    keys = [
        rows_of(shard_file(write(rows, tmp_path / name), text="text")).sort_by("text_0")["key"]
        for name, rows in (("a.parquet", table), ("b.parquet", table[::-1]))
    ]
    assert keys[0] == keys[1]


def test_shards_are_plain_arrow_files(tmp_path):
    dataset = make_dataset(pa.table({"text": ["Hello world", "hello"]}), tmp_path, text="text")
    table = pa.ipc.open_file(f"{dataset.folder}/shards/part-00000.arrow").read_all()
    assert table.schema.field("words_0").type == pa.list_(pa.dictionary(pa.int32(), pa.string()))
    assert sorted(table["words_0"].to_pylist()) == [["hello"], ["hello", "world"]]


def test_a_large_group_spans_blocks_but_is_read_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(shard_writer, "BLOCK_BYTES", 2000)
    table = pa.table({"author": ["a"] * 3 + ["b"] * 300 + ["c"] * 3, "text": ["some words"] * 306})
    shard = make_dataset(table, tmp_path, text="text", group="author").shard(0)
    runs = [
        (sum(shard.index.rows[b] for b in blocks), sizes.sum()) for blocks, sizes in shard.runs()
    ]
    assert len(shard.index.blocks) > 5
    assert all(rows == size for rows, size in runs)
    assert sum(rows for rows, _ in runs) == 306


def test_one_row_may_label_its_whole_group(tmp_path):
    table = pa.table({"g": [1, 1, 2], "t": ["a", "b", "c"], "l": [None, " x ", ""]})
    dataset = make_dataset(table, tmp_path, text="t", group="g", label="l")
    assert rows_of(dataset)["label"].to_pylist() == ["x", "x", None]


def test_two_labels_for_one_group_are_refused(tmp_path):
    table = pa.table({"g": ["anna", "anna"], "t": ["a", "b"], "l": ["x", "y"]})
    with pytest.raises(ScaledaError, match=r"'anna'.*'x' and 'y'.*--item-label"):
        make_dataset(table, tmp_path, text="t", group="g", label="l")


def test_an_id_repeated_in_another_shard_is_refused(tmp_path):
    table = pa.table({"g": range(20), "t": ["a"] * 20, "id": [*range(19), 3]})
    with pytest.raises(ScaledaError, match="repeats '3'"):
        make_dataset(table, tmp_path, shards=8, text="t", group="g", id="id")


@pytest.mark.parametrize("name", ["shards/part-00000.arrow", "index/part-00000.parquet"])
@pytest.mark.parametrize("damage", ["cut", "altered", "deleted"])
def test_a_damaged_file_is_refused_by_name(name, damage, tmp_path):
    dataset = make_dataset(tweets(), tmp_path, **COLUMNS)
    file = Path(dataset.folder.path, name)
    content, middle = file.read_bytes(), file.stat().st_size // 2
    file.unlink()
    if damage != "deleted":
        file.write_bytes(
            content[:middle] + (b"" if damage == "cut" else b"oops" + content[middle + 4 :])
        )
    with pytest.raises(ScaledaError, match=name):
        rows_of(dataset)


def test_a_newer_format_is_refused(tmp_path):
    dataset = make_dataset(tweets(4), tmp_path, **COLUMNS)
    manifest = Path(dataset.folder.path, "manifest.json")
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 99}))
    with pytest.raises(ScaledaError, match=r"format version 99.*Upgrade"):
        Dataset.open(dataset.folder)
