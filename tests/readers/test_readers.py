import csv
import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from scaleda import ScaledaError
from scaleda.readers import streams
from tests.support import rows_of, shard_file, write

TEXTS = [
    "two\nlines",
    'she said "hi"',
    "a path C:\\",
    "🎉 emoji",
    "a, comma",
    "cr\r\nlf",
    "NULL",
    " padded ",
]


def write_csv(path, rows, encoding="utf-8", **dialect):
    with path.open("w", newline="", encoding=encoding) as file:
        csv.writer(file, **dialect).writerows(rows)
    return path


def write_jsonl(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def column(dataset, name):
    return rows_of(dataset)[name].to_pylist()


def rejected(dataset):
    return pq.read_table(f"{dataset.folder}/rejected").sort_by("row").to_pylist()


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_texts_arrive_unchanged(suffix, tmp_path):
    path = tmp_path / f"rows.{suffix}"
    writers = {
        "csv": lambda: write_csv(path, [("n", "text"), *enumerate(TEXTS)]),
        "jsonl": lambda: write_jsonl(path, [{"text": text} for text in TEXTS]),
        "parquet": lambda: write(pa.table({"text": TEXTS}), path),
    }
    dataset = shard_file(writers[suffix](), text="text")
    assert column(dataset, "text_0") == TEXTS
    assert column(dataset, "item_id") == [f"rows.{suffix}:{row}" for row in range(len(TEXTS))]


@pytest.mark.parametrize("is_csv", [True, False])
def test_rows_that_straddle_blocks_are_whole(is_csv, tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 128)
    texts = TEXTS * 20
    path = write_jsonl(tmp_path / "rows.jsonl", [{"text": text} for text in texts])
    if is_csv:
        path = write_csv(tmp_path / "rows.csv", [("n", "text"), *enumerate(texts)])
    dataset = shard_file(path, text="text")
    assert column(dataset, "text_0") == texts
    assert column(dataset, "item_id")[-1].endswith(f":{len(texts) - 1}")


@pytest.mark.parametrize(
    "saved",
    [
        {"delimiter": ";"},
        {"delimiter": "\t"},
        {"encoding": "utf-8-sig"},
        {"encoding": "utf-16"},
        {"encoding": "utf-16-le"},
        {"encoding": "cp1252"},
        {"lineterminator": "\r"},
        {"above": [["Export of posts, May"], []]},
        {"header": [" ID", "Text "]},
        {"below": [["", ""], []]},
    ],
    ids=str,
)
def test_a_csv_reads_alike_however_it_was_saved(saved, tmp_path):
    saved = dict(saved)
    rows = [["1", "café; crème"], ["2", "a, b"]]
    lines = [
        *saved.pop("above", []),
        saved.pop("header", ["id", "text"]),
        *rows,
        *saved.pop("below", []),
    ]
    dataset = shard_file(write_csv(tmp_path / "rows.csv", lines, **saved), text="text", id="id")
    assert [column(dataset, "item_id"), column(dataset, "text_0")] == [
        *map(list, zip(*rows, strict=True))
    ]


def test_a_space_after_each_delimiter_is_not_part_of_an_id(tmp_path):
    (tmp_path / "rows.csv").write_text("text, id\nhello, 007\n")
    assert column(shard_file(tmp_path / "rows.csv", text="text", id="id"), "item_id") == ["007"]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("привет, мир! Сегодня хорошая погода", "cp1251"),
        ("kupiłem świeże pomidory i żółty ser", "cp1250"),
        ("Öğretmen sınıfta öğrencilere kitap dağıttı", "cp1254"),
        ("今日は天気がいいので、公園を散歩しました。", "cp932"),
    ],
)
def test_another_encoding_is_found_and_named(text, encoding, tmp_path, caplog):
    path = write_csv(tmp_path / "rows.csv", [("n", "text"), *enumerate([text] * 5)], encoding)
    assert column(shard_file(path, text="text"), "text_0") == [text] * 5
    assert f"Reading 'rows.csv' as {encoding}" in caplog.text


def test_a_file_that_starts_in_ascii_is_utf8(tmp_path, caplog):
    rows = [("n", "text"), *enumerate(["plain enough text"] * 60_000 + ["café"])]
    assert (
        column(shard_file(write_csv(tmp_path / "a.csv", rows), text="text"), "text_0")[-1] == "café"
    )
    assert not caplog.text


def test_a_quote_that_never_closes_is_refused(tmp_path):
    (tmp_path / "rows.csv").write_text('id,text\n1,"never closed\n2,b\n3,c\n')
    with pytest.raises(ScaledaError, match="quote"):
        shard_file(tmp_path / "rows.csv", text="text")


def test_odd_ids_stay_distinct_and_unchanged(tmp_path):
    ids = ["9007199254740993", "9007199254740992", "007", "7", "NA", "1e5", "2020-01-01"]
    for path in (
        write_csv(tmp_path / "rows.csv", [("id", "text"), *((id, "x") for id in ids)]),
        write_jsonl(tmp_path / "rows.jsonl", [{"id": id, "text": "x"} for id in ids]),
    ):
        assert sorted(column(shard_file(path, text="text", id="id"), "item_id")) == sorted(ids)


@pytest.mark.parametrize(
    "ids",
    [[9007199254740993, 9007199254740992], [2**70 + 1, 2**70], [2**53 + 1, "x"], ["2020-01-01"]],
)
def test_json_ids_keep_every_digit(ids, tmp_path):
    path = write_jsonl(tmp_path / "rows.jsonl", [{"id": id, "text": "x"} for id in ids])
    assert set(column(shard_file(path, text="text", id="id"), "item_id")) == set(map(str, ids))


@pytest.mark.parametrize(
    "ids",
    [["1.23E+18", "5"], [1.23e18, 5.0], pa.array([2.0**25, 5], pa.float32()), ["1,23E+18", "5"]],
)
def test_ids_that_lost_digits_are_refused(ids, tmp_path):
    path = write(pa.table({"author": ids, "text": ["a", "b"]}), tmp_path / "rows.parquet")
    with pytest.raises(ScaledaError, match=r"'author'.*lost digits"):
        shard_file(path, text="text", group="author")


def test_whole_floats_are_the_same_ids_as_integers(tmp_path):
    path = write(pa.table({"id": [12.0, 1e15], "text": ["a", "b"]}), tmp_path / "rows.parquet")
    assert column(shard_file(path, text="text", id="id"), "item_id") == ["12", "1000000000000000"]


@pytest.mark.parametrize(
    ("name", "content", "place", "reason"),
    [
        ("a.csv", "g,t\nx,one\nx,two,extra\ny,three\n", "line 3", "3 cells"),
        ("a.csv", "g,t\nx,one\n,two\ny,three\n", "line 3", "'g' is empty"),
        (
            "a.jsonl",
            '{"g":1,"t":"one"}\n{"g":1,"t":"tw\n{"g":2,"t":"three"}',
            "line 2",
            "not valid JSON",
        ),
    ],
)
def test_a_bad_row_stops_or_is_set_aside(name, content, place, reason, tmp_path):
    (tmp_path / name).write_text(content)
    with pytest.raises(ScaledaError, match=f"{name}.*{place}.*{reason}.*--on-error skip"):
        shard_file(tmp_path / name, text="t", group="g")
    dataset = shard_file(tmp_path / name, skip_errors=True, text="t", group="g")
    assert column(dataset, "item_id") == [f"{name}:0", f"{name}:2"]
    (row,) = rejected(dataset)
    assert (row["row"], dataset.manifest.rejected) == (1, 1)
    assert reason in row["reason"]


def test_folders_globs_compression_and_nesting(tmp_path):
    (tmp_path / "in/day=1").mkdir(parents=True)
    (tmp_path / "in/_SUCCESS").touch()
    (tmp_path / "in/day=1/a.jsonl.gz").write_bytes(gzip.compress(b'{"user":{"id":1},"text":"a"}\n'))
    write(pa.table({"text": ["b"], "user": [{"id": 2}]}), tmp_path / "in/b.parquet")
    dataset = shard_file(tmp_path / "in", text="text", group="user.id")
    assert column(dataset, "item_id") == ["day=1/a.jsonl.gz:0", "b.parquet:0"]
    assert dataset.manifest.types["group_id"] == "int64"
    assert column(shard_file(tmp_path / "in/*.parquet", text="text"), "text_0") == ["b"]


def test_a_json_key_that_comes_late_is_found(tmp_path):
    records = [{"text": "a"}] * 500 + [{"text": "b", "label": 3}]
    dataset = shard_file(write_jsonl(tmp_path / "rows.jsonl", records), text="text", label="label")
    assert column(dataset, "label") == [None] * 500 + ["3"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "txt,n\na,1\n", "no column 'text'. Did you mean 'txt'"),
        *((f"a.{end}", "", "is empty") for end in ("csv", "jsonl", "xlsx", "parquet", "arrow")),
        ("a.csv", "\n", "is empty"),
        ("a.csv", "text\n", "no rows"),
        ("a.csv", "text,text\na,b\n", "two columns named"),
        ("a.jsonl", "\n", "no column 'text'"),
        ("a.json", '[{"text": "a"}, {"te', "cut short"),
        ("a.json", '{"data": [{"text": "a"}]}', "lists of objects at 'data'.*--records"),
        ("a.json", '{"text": {"0": "a", "1": "b"}}', "orient='records'"),
        ("a.xlsx", "text", "as xlsx: it is cut short, has a password"),
        ("a.xlsx", "text" * 99, "as xlsx: it is cut short, has a password"),
        ("a.zip", "", "cut short, or is no zip"),
        ("a.zip", "text" * 99, "cut short, or is no zip"),
        ("a.csv.zip", "text", "cut short, or is no zip"),
        ("a.csv.gz", "text", "Cannot read .* as csv"),
        ("a.csv.xz", "text", "Cannot read .* as csv"),
        ("a.parquet", "not parquet", "Cannot read .* as parquet"),
        ("a.docx", "", "Cannot tell the format"),
    ],
)
def test_a_useless_file_is_explained(name, content, message, tmp_path):
    (tmp_path / name).write_text(content)
    with pytest.raises(ScaledaError, match=message):
        shard_file(tmp_path / name, text="text")


def test_vectors_in_a_csv_are_read_and_bad_ones_set_aside(tmp_path):
    cells = ["[0.1, 0.2]", "[1e-1 -2.]", "[1, 2, 3]", "[nan, 1]", "", "[a, b]", "3,4"]
    path = write_csv(tmp_path / "rows.csv", [("n", "v"), *enumerate(cells)])
    with pytest.raises(ScaledaError, match=r"line 4: .*not a vector of 2 numbers"):
        shard_file(path, vector="v")
    dataset = shard_file(path, skip_errors=True, vector="v")
    assert column(dataset, "vector") == [pytest.approx(v) for v in ([0.1, 0.2], [0.1, -2], [3, 4])]
    assert [row["row"] for row in rejected(dataset)] == [2, 3, 4, 5]


def test_vectors_of_another_length_or_with_nan_are_set_aside(tmp_path):
    vectors = [[1.0, 2], [1.0], None, [float("nan"), 1], [1e300, 1], [None, 1], [3.0, 4]]
    dataset = shard_file(
        write(pa.table({"v": vectors}), tmp_path / "a.parquet"), skip_errors=True, vector="v"
    )
    assert column(dataset, "vector") == [[1, 2], [3, 4]]
    assert dataset.manifest.rejected == 5


def test_images_come_from_paths_and_broken_ones_are_set_aside(tmp_path):
    from PIL import Image

    Image.effect_noise((32, 32), 50).save(tmp_path / "good.jpg")
    good = (tmp_path / "good.jpg").read_bytes()
    (tmp_path / "cut.jpg").write_bytes(good[: len(good) // 2])
    path = write_csv(tmp_path / "pins.csv", [["file"], ["good.jpg"], ["cut.jpg"], ["absent.jpg"]])
    with pytest.raises(ScaledaError, match=r"pins\.csv.*line 3.*broken image"):
        shard_file(path, image="file")
    dataset = shard_file(path, skip_errors=True, image="file")
    assert column(dataset, "image") == [good]
    assert [row["reason"] for row in rejected(dataset)] == [
        "'file' is a broken image",
        "'file' names no file",
    ]


def test_tags_in_a_cell_are_read_as_people_and_pandas_write_them(tmp_path):
    cells = ["b, a", "\"['a', 'b']\"", '"[""b"",""a""]"', "a,b,a,", "[]", "", "men's"]
    lines = [f"{n};x;{cell}" for n, cell in enumerate(cells)]
    (path := tmp_path / "rows.csv").write_text("\n".join(["id;text;tags", *lines]))
    dataset = shard_file(path, text="text", id="id", label="tags", label_separator=",")
    assert rows_of(dataset)["label"].to_pylist() == [*4 * [["a", "b"]], [], None, ["men's"]]
