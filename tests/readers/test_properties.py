"""Whatever Python's own writers can save comes back as it was, wherever the blocks are cut."""

import csv
import io
import json
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import feather

from scaleda.dataset import shard_writer, sharding
from scaleda.inputs.columns import Columns
from scaleda.readers import read, streams
from scaleda.readers.chunk import Dialect
from scaleda.readers.files import InputFiles
from scaleda.text.tokeniser import tokenise
from tests.support import make_dataset, rows_of

quick = settings(derandomize=True, database=None, deadline=None, max_examples=60)
cells = st.text(
    st.sampled_from("a ,;\t\"\\\r\n[]{}é🎉'") | st.characters(codec="utf-8"), max_size=12
)
texts = st.lists(cells, min_size=1, max_size=12)
block_sizes = st.sampled_from([3, 17, 1000])


def read_back(name, content, block_bytes, **dialect):
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.object(streams, "BLOCK_BYTES", block_bytes),
    ):
        Path(folder, name).write_bytes(content)
        (file_range,) = InputFiles.at([folder], Dialect(**dialect)).ranges
        chunks = list(read(file_range, Columns(text="text", id="id")))
    return (
        [value for chunk in chunks for value in chunk.table["text"].to_pylist()],
        [row for chunk in chunks for row in chunk.rows],
        {row: chunk.place(row) for chunk in chunks for row in chunk.broken},
    )


def as_csv(rows, **dialect):
    csv.writer(file := io.StringIO(newline=""), **dialect).writerows(rows)
    return file.getvalue()


@quick
@given(
    texts,
    block_sizes,
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_csv(texts, block_bytes, delimiter, quoting, encoding):
    content = as_csv([("id", "text"), *enumerate(texts)], delimiter=delimiter, quoting=quoting)
    expected = texts, list(range(len(texts))), {}
    assert read_back("a.csv", content.encode(encoding), block_bytes) == expected


@quick
@given(texts, block_sizes, st.data())
def test_a_ragged_row_costs_only_itself_and_its_line_is_named(texts, block_bytes, data):
    at, rows = data.draw(st.integers(0, len(texts))), [("id", "text"), *enumerate(texts)]
    above = as_csv(rows[: at + 1]).encode()
    content = above + b"\n1,2,3\r\n" + as_csv(rows[at + 1 :]).encode()
    kept = [row for row in range(len(texts) + 1) if row != at]
    expected = texts, kept, {at: f"line {len(above.splitlines()) + 2}"}
    assert read_back("a.csv", content, block_bytes, encoding="utf-8") == expected


@quick
@given(texts, block_sizes, st.sampled_from([None, 0, 2]), st.booleans(), st.booleans())
def test_json(texts, block_bytes, indent, is_array, is_ascii):
    records = [{"id": n, "text": text, "more": [{text: text}]} for n, text in enumerate(texts)]
    documents = [records] if is_array else records
    content = "\n".join(json.dumps(d, indent=indent, ensure_ascii=is_ascii) for d in documents)
    assert read_back("a.json", content.encode(), block_bytes) == (
        texts,
        list(range(len(texts))),
        {},
    )


@quick
@given(st.lists(texts, min_size=1, max_size=3), st.sampled_from([None, 2]), st.booleans())
def test_json_with_its_rows_inside(pages, indent, is_array):
    objects = [{"result": {"rows": [{"id": 1, "text": text} for text in page]}} for page in pages]
    content = "\n".join(json.dumps(d, indent=indent) for d in ([objects] if is_array else objects))
    expected = [text for page in pages for text in page]
    found = read_back("a.json", content.encode(), 17, records="result.rows")
    assert found == (expected, list(range(len(expected))), {})


@settings(quick, max_examples=15)
@given(texts, st.sampled_from([pq.write_table, feather.write_feather]))
def test_parquet_and_arrow(texts, write):
    write(pa.table({"id": range(len(texts)), "text": texts}), file := io.BytesIO())
    name = "000000_0" if write is pq.write_table else "a.arrow"
    assert read_back(name, file.getvalue(), 17) == (texts, list(range(len(texts))), {})


@settings(quick, max_examples=15)
@given(
    st.lists(st.text(st.sampled_from("a 0,;\t\"\\\n<&é🎉'"), max_size=12), min_size=1),
    st.booleans(),
)
def test_xlsx(texts, has_title):
    book = openpyxl.Workbook()
    for row in [["Posts"], []] * has_title + [("id", "text"), *enumerate(texts)]:
        book.active.append(row)
    book.save(file := io.BytesIO())
    assert read_back("a.xlsx", file.getvalue(), 17) == (texts, list(range(len(texts))), {})


@settings(quick, max_examples=25)
@given(
    st.lists(st.tuples(st.integers(0, 5), cells), min_size=1, max_size=40),
    st.integers(1, 4),
    st.sampled_from([60, 10**6]),
    st.booleans(),
)
def test_the_shards_hold_every_row_once_and_each_group_together(rows, shards, limit, is_text):
    groups, texts = map(list, zip(*rows, (0, "not blank"), strict=True))
    vectors = [[float(n), group] for n, group in enumerate(groups)]
    table = pa.table({"id": range(len(groups)), "g": groups, "t": texts, "v": vectors})
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.object(shard_writer, "BLOCK_BYTES", limit),
        mock.patch.object(shard_writer, "JOINED_BYTES", limit),
        mock.patch.object(sharding, "HELD_BYTES", limit),
    ):
        content = {"text": "t"} if is_text else {"vector": "v"}
        dataset = make_dataset(table, Path(folder), shards, id="id", group="g", **content)
        stored = rows_of(dataset)
        order = np.argsort(stored["item_id"].cast("int64"))
        if is_text:
            words = [
                shard.file.dictionaries["words_0"].take(row.values).to_pylist()
                for shard in map(dataset.shard, range(len(dataset)))
                for block in range(len(shard.index.blocks))
                for row in shard.file.read(block)["words_0"]
            ]
            assert [words[n] for n in order] == tokenise(pa.array(texts)).to_arrow().to_pylist()
    assert stored["text_0" if is_text else "vector"].take(order).to_pylist() == (
        texts if is_text else vectors
    )
    in_order = stored["group_id"].cast("int64").to_numpy()
    assert in_order[order].tolist() == groups
    assert np.count_nonzero(np.diff(in_order)) + 1 == len(set(groups))
