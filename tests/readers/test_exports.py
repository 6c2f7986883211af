"""Files in the shapes that APIs, forums, survey tools and warehouses export."""

import io
import json

import deltalake
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import pyzstd
import scipy.sparse
from PIL import Image

import scaleda
from scaleda import ScaledaError
from scaleda.inputs.image import open_upright
from tests.corpora import TOPICS, documents, pins, tweets
from tests.readers.test_files import content, put
from tests.support import flags, read_scores, rows_of, shard_file, write


def texts_of(path, **options):
    return rows_of(shard_file(path, text="text", **options))["text_0"].to_pylist()


def lines(*objects):
    return "".join(f"{json.dumps(each)}\n" for each in objects).encode()


def test_pages_of_an_api_need_records_and_the_error_says_where(tmp_path):
    pages = [{"meta": {"n": 1}, "data": [{"text": t, "tags": [{"a": 1}]}, 7]} for t in "ab"]
    path = put(tmp_path, {"a.jsonl": lines(*pages)}) / "a.jsonl"
    for column in ("text", "data.text"):
        with pytest.raises(ScaledaError, match=r"lists of objects at 'data'.*--records"):
            shard_file(path, text=column)
    with pytest.raises(ScaledaError, match=r"no list at --records dta.*at 'data', 'data\.tags'"):
        texts_of(path, dialect={"records": "dta"})
    with pytest.raises(ScaledaError, match="object 2: not a JSON object"):
        texts_of(path, dialect={"records": "data"})
    assert texts_of(path, dialect={"records": "data"}, skip_errors=True) == ["a", "b"]


def test_a_cut_file_of_records_is_refused(tmp_path):
    path = put(tmp_path, {"a.json": b'{"rows": [{"text": "a"}, {"te'}) / "a.json"
    with pytest.raises(ScaledaError, match="Cannot read"):
        texts_of(path, dialect={"records": "rows"})


def test_a_chat_export_whose_keys_differ_from_row_to_row_and_file_to_file(tmp_path):
    styled = ["see", {"type": "link", "text": "this"}]
    days = {
        "1.json": [{"type": "join", "user": "a"}],
        "2.json": [{"user": "a", "text": "hi"}, {"user": "b", "text": styled, "edited": True}],
    }
    folder = put(tmp_path / "in", {name: lines(rows) for name, rows in days.items()})
    dataset = shard_file(folder, text="text", group="user")
    assert content(dataset, "text_0") == {"text_0": [None, "hi", "see this"]}
    with pytest.raises(ScaledaError, match="no column 'txt'"):
        shard_file(folder, text="txt")


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([None, " "], "blank in every row"),
        ([{"a": 1}], "not text"),
        (["a", {"a": 1}], "objects in some rows"),
        ([{"a": "b"}, {"a": 1}], "objects in some rows"),
    ],
)
def test_a_column_that_holds_no_text_is_refused(values, message, tmp_path):
    path = put(tmp_path, {"a.jsonl": lines(*({"text": v} for v in values))}) / "a.jsonl"
    with pytest.raises(ScaledaError, match=f"'text'.*{message}"):
        texts_of(path)


def test_a_column_with_objects_among_its_texts_can_be_kept(tmp_path):
    rows = ({"text": "a", "by": by} for by in ("bo", {"bot": 1}))
    path = put(tmp_path, {"a.jsonl": lines(*rows)}) / "a.jsonl"
    kept = content(shard_file(path, text="text", keep="by"), "keep:by")
    assert kept == {"keep:by": ["bo", "{'bot': 1}"]}


def test_a_placeholder_draws_a_warning_and_with_missing_its_rows_stand_alone(cli, tmp_path):
    rows = tweets(12).to_pandas()
    rows.loc[rows.id % 3 == 0, ["author", "topic"]] = "[deleted]", "-1"
    rows.to_csv(file := tmp_path / "a.csv", index=False)
    columns = flags(text="text", group="author", label="topic")
    assert "--missing '[deleted]'" in cli("shard", file, *columns, "--out", tmp_path / "d").err
    missing = "--missing", "[deleted]", "--missing", "-1"
    cli("train", "logistic-lda", file, *columns, *missing, "--no-track", "--out", tmp_path / "m")
    assert list(scaleda.load(tmp_path / "m").classes_) == TOPICS
    cli("score", tmp_path / "m", file, "--out", tmp_path / "s")
    groups = read_scores(tmp_path / "s", "groups").to_pandas()
    alone = groups[groups.group_id.str.startswith("[deleted]:a.csv:")]
    assert (len(alone), set(alone.n_items)) == ((rows.id % 3 == 0).sum(), {1})


def test_minus_one_beside_codes_draws_a_warning(caplog):
    rows = documents().to_pandas()
    rows["code"] = rows.topic.map(TOPICS.index).where(rows.index >= 8, -1)
    scaleda.LogisticLDA().fit(rows, text="text", label="code")
    assert "--missing -1" in caplog.text
    model = scaleda.LogisticLDA().fit(rows, text="text", label="code", missing=-1)
    assert list(model.classes_) == [0, 1, 2, 3]


def test_a_surveys_further_headers(cli, tmp_path):
    headers = pd.DataFrame({"text": ["What did you do?", "{}"], "topic": ["Which club?", "{1}"]})
    pd.concat([headers, documents(20).to_pandas()]).to_csv(file := tmp_path / "a.csv", index=False)
    command = "shard", file, *flags(text="text", label="topic")
    assert "give --skip-rows 2" in cli(*command, "--out", tmp_path / "all").err
    said = cli(*command, "--skip-rows", 2, "--out", tmp_path / "rows").err
    assert ("20 documents" in said, "4 different" in said, "Warning" in said) == (True, True, False)


def test_a_saved_hugging_face_dataset_has_its_class_names(cli, tmp_path):
    rows = documents()
    codes = [-1 if n < 8 else TOPICS.index(t) for n, t in enumerate(rows["topic"].to_pylist())]
    facts = {"info": {"features": {"label": {"names": TOPICS, "_type": "ClassLabel"}}}}
    table = pa.table({"text": rows["text"], "label": codes})
    table = table.replace_schema_metadata({"huggingface": json.dumps(facts)})
    sides = ["dataset_dict.json", "train/state.json", "train/dataset_info.json"]
    folder = put(tmp_path / "in", dict.fromkeys(sides, b"{}"))
    with pa.ipc.new_stream(folder / "train/data-00000-of-00001.arrow", table.schema) as writer:
        writer.write_table(table)
    train = "train", "logistic-lda", *flags(text="text", label="label"), "--no-track"
    assert "splits train" in cli(*train, folder, status=2).err
    files = folder / "train", write(table, tmp_path / "a.parquet")
    models = [scaleda.load(cli(*train, each).out.strip()) for each in files]
    for model in [*models, scaleda.LogisticLDA().fit(table, text="text", label="label")]:
        assert list(model.classes_) == [0, 1, 2, 3]
        assert [topic["name"] for topic in model.topics_] == TOPICS


def test_a_delta_table_is_read_at_its_latest_version(tmp_path):
    for texts in (["old", "older"], ["new", "newer"]):
        table = pa.table({"text": texts, "day": ["1 May", "2 May"]})
        deltalake.write_deltalake(tmp_path / "t", table, mode="overwrite", partition_by=["day"])
    dataset = shard_file(tmp_path / "t", text="text", keep="day")
    expected = {"text_0": ["new", "newer"], "keep:day": ["1 May", "2 May"]}
    assert content(dataset, *expected) == expected


@pytest.mark.parametrize("given", ["", "a.parquet"])
def test_a_hudi_table_is_refused(given, tmp_path):
    put(tmp_path / "in", {".hoodie/hoodie.properties": b""})
    write(pa.table({"text": ["a"]}), tmp_path / "in/a.parquet")
    with pytest.raises(ScaledaError, match=r"Hudi.*table:NAME"):
        texts_of(tmp_path / "in" / given)


def test_parquet_with_no_ending(tmp_path):
    put(tmp_path / "in", {"day=1/000001_0": b""})
    pq.write_table(pa.table({"text": ["a"]}), file := tmp_path / "in/day=1/000000_0")
    assert texts_of(tmp_path / "in") == texts_of(file) == ["a"]


def test_zstandard_with_a_long_window_and_a_cut_one(tmp_path):
    packer = pyzstd.ZstdCompressor({pyzstd.CParameter.windowLog: 28})
    packed = packer.compress(lines(*({"text": str(n)} for n in range(99)))) + packer.flush()
    put(tmp_path, {"a.jsonl.zst": packed, "cut.jsonl.zst": packed[:-9]})
    assert len(texts_of(tmp_path / "a.jsonl.zst")) == 99
    with pytest.raises(ScaledaError, match="Cannot read"):
        texts_of(tmp_path / "cut.jsonl.zst")


def test_lists_of_tokens_are_texts():
    rows = documents().to_pandas()
    tokens = [text.split() for text in rows.text]
    plain, split = (scaleda.LogisticLDA().fit(x, rows.topic) for x in (list(rows.text), tokens))
    np.testing.assert_array_equal(plain.transform(list(rows.text)), split.transform(tokens))


def test_a_sparse_matrix_is_vectors():
    rows = pins(20).to_pandas()
    dense = np.stack(rows.vector).clip(0)
    first, second = (
        scaleda.LogisticLDA(epochs=2, folds=0).fit(x, rows.own_topic).transform(x)
        for x in (dense, scipy.sparse.csr_matrix(dense))
    )
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize(
    ("pixels", "greys"),
    [
        (np.array([[[0, 0, 0, 0], [0, 0, 0, 255]]], np.uint8), [255, 0]),
        (np.array([[0, 32768, 65535]], np.uint16), [0, 128, 255]),
    ],
)
def test_transparency_is_white_and_16_bits_are_scaled(pixels, greys):
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    assert np.asarray(open_upright(file.getvalue()))[0].tolist() == [[grey] * 3 for grey in greys]
