"""Files as people have them: workbooks, folders, archives, and CSV from every kind of program."""

import bz2
import datetime
import gzip
import lzma
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
from PIL import Image

from scaleda import ScaledaError
from scaleda.inputs import cells
from scaleda.inputs.columns import Columns
from scaleda.readers import read, streams
from scaleda.readers.chunk import Dialect
from scaleda.readers.files import InputFiles
from scaleda.tasks.detection import check_numbers
from tests.support import flags, rows_of, shard_file, write

CLEAN = b'id,text\n007,"a, ""b"""\n2,caf\xc3\xa9\n'
ROWS = {"item_id": ["2", "007"], "text_0": ["café", 'a, "b"']}


def content(dataset, *names):
    return rows_of(dataset).select(names or list(ROWS)).to_pydict()


def put(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def workbook(path, **sheets):
    book = openpyxl.Workbook(write_only=True)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize(
    ("name", "data", "dialect"),
    [
        ("a.CSV.GZ", gzip.compress(CLEAN, mtime=0), {}),
        ("a.csv.bz2", bz2.compress(CLEAN), {}),
        ("a.csv.xz", lzma.compress(CLEAN), {}),
        ("a.csv.zst", pa.compress(CLEAN, "zstd", asbytes=True), {}),
        ("a.txt", 'id\ttext\r\n007\t"a, ""b"""\r\n2\tcafé\r\n'.encode("utf-16"), {}),
        ("a.csv", b"sep=,\n" + CLEAN.replace(b"\n2", b"\n , \nid,text\n2"), {}),
        ("a.csv", CLEAN.replace(b",t", b", t").replace(b"7,", b"7, ").replace(b"2,", b"2, "), {}),
        ("a.csv", CLEAN.replace(b"\n2", b'\n\xef\xbb\xbf"id","text"\n2'), {}),
        ("a.csv", b'id,"Rating\n(1-5)",text\n007,1,"a, ""b"""\n2,5,caf\xc3\xa9\n', {}),
        ("a.csv", CLEAN.replace(b'""b""', rb"\"b\""), {"quoting": "backslash"}),
        ("a.csv", 'id~text\n007~a, "b"\n2~café'.encode(), {"delimiter": "~"}),
        ("a.csv", CLEAN.decode().encode("mac_roman"), {"encoding": "mac_roman"}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_form_reads_as_the_clean_file(name, data, dialect, tmp_path):
    path = put(tmp_path, {name: data}) / name
    assert content(shard_file(path, dialect=dialect, text="text", id="id")) == ROWS


def test_a_zip_of_one_file_is_read_and_one_of_several_refused(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", CLEAN)
    assert content(shard_file(path, text="text", id="id")) == ROWS
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("b.csv", CLEAN)
    with pytest.raises(ScaledaError, match="holds 2 files"):
        shard_file(path.rename(tmp_path / "a.csv.zip"), text="text")


def test_a_cut_archive_is_refused(tmp_path):
    put(tmp_path, {"a.csv.gz": gzip.compress(CLEAN * 500)[:-20]})
    with pytest.raises(ScaledaError, match=r"Cannot read .*a\.csv\.gz"):
        shard_file(tmp_path / "a.csv.gz", text="text")


def test_one_column_needs_no_quotes_around_its_commas(tmp_path):
    put(tmp_path, {"a.csv": b"text\nyes, please; now\n"})
    assert content(shard_file(tmp_path / "a.csv", text="text"), "text_0") == {
        "text_0": ["yes, please; now"]
    }


def test_a_stray_quote_swallows_no_row(tmp_path):
    path = put(tmp_path, {"a.tsv": b'id\ttext\n1\t"so he\n2\tb\n3\tsaid "hi"\n'}) / "a.tsv"
    with pytest.raises(ScaledaError, match=r"line 2: .*--quoting none"):
        shard_file(path, text="text")
    texts = ['"so he', "b", 'said "hi"']
    assert rows_of(shard_file(path, 1, True, text="text"))["text_0"].to_pylist() == texts[1:]
    unquoted = shard_file(path, dialect={"quoting": "none"}, text="text")
    assert rows_of(unquoted)["text_0"].to_pylist() == texts


def test_another_encoding_far_into_a_file_is_named_by_line(tmp_path):
    put(tmp_path, {"a.csv": b"id,text\n" + b"1,plain enough text\n" * 60_000 + b"2,caf\xe9\n"})
    with pytest.raises(ScaledaError, match=r"line 60002: .*--encoding"):
        shard_file(tmp_path / "a.csv", text="text")


@pytest.mark.parametrize(
    ("name", "start", "row", "end"),
    [
        ("a.csv", b"id,text\n", b'1,"two\nlines"\n', b""),
        ("a.jsonl", b"", b'{"text": "a"}\n', b""),
        ("a.json", b"[", b'{"text": "a"},', b'{"text": "a"}]'),
    ],
)
def test_a_large_file_comes_a_block_at_a_time(name, start, row, end, tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 1400)
    (file_range,) = InputFiles.at(
        [put(tmp_path, {name: start + row * 2000 + end})], Dialect()
    ).ranges
    sizes = [len(chunk.rows) for chunk in read(file_range, Columns(text="text"))]
    assert (sum(sizes), max(sizes) <= 101) == (2000 + bool(end), True)


def test_arrow_files_and_streams(tmp_path):
    table = pa.table({"id": ROWS["item_id"], "text": ROWS["text_0"]})
    pyarrow.feather.write_feather(table, tmp_path / "a.feather")
    with pa.ipc.new_stream(tmp_path / "a.arrow", table.schema) as writer:
        writer.write_table(table)
    for name in ("a.feather", "a.arrow"):
        assert content(shard_file(tmp_path / name, text="text", id="id")) == ROWS


def test_a_workbook_reads_as_its_csv_would(tmp_path):
    day = datetime.datetime(2026, 3, 14)
    posts = [
        ["Posts of May"],
        [],
        ["ID ", "Text", "day"],
        ["007", 'a, "b"', day],
        [],
        [2.0, "café"],
    ]
    path = workbook(tmp_path / "a.xlsx", Notes=[["Read me"]], Posts=posts)
    dataset = shard_file(path, text="text", id="id", keep="day")
    assert content(dataset, *ROWS, "keep:day") == ROWS | {"keep:day": ["", "2026-03-14"]}


def test_a_workbook_names_its_faults(tmp_path):
    sheets = {
        "May": [["id", "text"], [1, "a"], [None, "b"]],
        "June": [["id", "text"], [10**17, "c"]],
    }
    path = workbook(tmp_path / "a.xlsx", **sheets)
    for sheet, message in (
        (None, "'May', 'June' all have these columns. Choose one with --sheet"),
        ("Juen", "Did you mean 'June'"),
        ("may", "sheet 'May', row 3: 'id' is empty"),
        ("June", "lost digits"),
    ):
        with pytest.raises(ScaledaError, match=message):
            shard_file(path, dialect={"sheet": sheet}, text="text", id="id")


def test_a_folder_of_texts_has_its_subfolders_as_groups_and_labels(tmp_path, caplog):
    files = {
        "food/anna/1.txt": "café".encode("cp1252"),
        "food/anna/2.md": b"",
        "space/bo/4711": b"orbit",
    }
    folder = put(tmp_path / "in", files | {"space/bo/scan.pdf": b"", "space/.DS_Store": b""})
    dataset = shard_file(folder, text="text", group="folder", label="top_folder")
    assert content(dataset, "item_id", "group_id", "label", "text_0") == {
        "item_id": [f"{name}:0" for name in files],
        "group_id": ["food/anna", "food/anna", "space/bo"],
        "label": ["food", "food", "space"],
        "text_0": ["café", "", "orbit"],
    }
    assert "another kind: 'scan.pdf'." in caplog.text
    assert "Reading 'food/anna/1.txt' as cp125" in caplog.text


def test_a_folder_of_images_sets_a_broken_one_aside(tmp_path):
    folder = put(tmp_path / "in", {"cats/cut.jpg": b"\xff\xd8", "README.txt": b"notes"})
    Image.new("RGB", (8, 8)).save(folder / "cats/tom.PNG")
    with pytest.raises(ScaledaError, match=r"cats/cut\.jpg: 'image' is a broken image"):
        shard_file(folder, image="image")
    dataset = shard_file(folder, skip_errors=True, image="image", id="name", label="folder")
    assert content(dataset, "item_id", "label") == {"item_id": ["tom.PNG"], "label": ["cats"]}
    assert pq.read_table(f"{dataset.folder}/rejected")["file"].to_pylist() == ["cats/cut.jpg"]


def test_partitions_are_columns_and_files_may_order_theirs_differently(tmp_path):
    table = pa.table({"id": [1, 2], "text": ["a", "b"], "topic": ["x/y", None]})
    pq.write_to_dataset(table, tmp_path / "in", ["topic"])
    put(
        tmp_path / "in",
        {"topic=z/more.csv": b"text,id\nc,3\n", "topic=z/empty.csv": b"", "_SUCCESS": b""},
    )
    dataset = shard_file(tmp_path / "in", text="text", id="id", label="topic")
    assert content(dataset, "text_0", "label") == {"text_0": [*"abc"], "label": ["x/y", None, "z"]}


@pytest.mark.parametrize("log", ["_delta_log/0.json", "metadata/v1.metadata.json"])
@pytest.mark.parametrize("given", ["", "{data}day=1", "{data}day=1/a.parquet"])
def test_delta_and_iceberg_files_are_refused(log, given, tmp_path):
    data = "data/" if "metadata" in log else ""
    put(tmp_path / "in", {log: b"{}", f"{data}day=1/_SUCCESS": b""})
    write(pa.table({"text": ["a"]}), tmp_path / f"in/{data}day=1/a.parquet")
    with pytest.raises(ScaledaError, match="table:NAME"):
        shard_file(tmp_path / "in" / given.format(data=data), text="text")


@pytest.mark.parametrize("out", ["in", "in/scores"])
def test_an_output_inside_the_input_is_not_read_and_costs_no_file(
    out, cli, tweet_model_folder, tmp_path
):
    folder = put(tmp_path / "in", {"new.csv": b"author,text\na,orbit\n"})
    for _ in range(2):
        outcome = cli("score", tweet_model_folder, folder, "--out", tmp_path / out, "--overwrite")
        assert "Scored 1 rows" in outcome.err


def test_shard_says_what_it_understood(cli, tmp_path):
    rows = "a,one two,Sports\na,three,\nb,four five six,sports \n,lost,x\na ,seven eight,n/a\n"
    put(tmp_path, {"a.csv": f"author,text,topic\n{rows}".encode()})
    columns = flags(text="text", group="author", label="topic", on_error="skip")
    said = cli("shard", tmp_path / "a.csv", *columns, "--out", tmp_path / "out").err
    for line in (
        "4 short texts of 2.0 words on average",
        "3, of 1.3 rows on average and 2 at most",
        "1 different ones on 2 groups",
        "Rejected: 1 rows",
        "are one: 'sports' as 'Sports'",
        "count as different: ['a', 'a ']",
        "1 labels are 'n/a'",
    ):
        assert line in said


def test_a_file_of_labels_with_no_header_is_refused(cli, tweet_model_folder, tmp_path):
    put(
        tmp_path, {"a.csv": b"author,text\na,orbit\nb,comet\n", "labels.csv": b"a,space\nb,space\n"}
    )
    command = "evaluate", tweet_model_folder, tmp_path / "a.csv", "--group-labels"
    assert "has no header" in cli(*command, tmp_path / "labels.csv", status=2).err


@pytest.mark.parametrize(
    "spelling",
    [
        "-1250,75",
        "−1250.75",
        "(1,250.75)",
        "1.250,75-",
        "-1\xa0250,75",
        "-1'250.75",
        "-１２５０．７５",
    ],
)
def test_numbers_as_spreadsheets_write_them(spelling):
    assert cells.as_numbers(pa.array([spelling, "4.5"])).tolist() == [-1250.75, 4.5]


@pytest.mark.parametrize(
    "labels", [["1,250", "4.5"], ["1,250", "(2,300)"], ["1.250", "4,5"], ["4.5%", "1"]]
)
def test_numbers_that_leave_a_doubt_are_refused(labels):
    with pytest.raises(ScaledaError, match=labels[0]):
        check_numbers(labels)


def test_a_title_that_is_also_a_columns_name_is_no_header(tmp_path):
    put(tmp_path, {"a.csv": b"Feedback,\nid,feedback\n1,great\n"})
    workbook(tmp_path / "a.xlsx", Sheet=[["Feedback"], ["id", "feedback"], [1, "great"]])
    for name in ("a.csv", "a.xlsx"):
        assert content(shard_file(tmp_path / name, text="feedback"), "text_0") == {
            "text_0": ["great"]
        }


def test_no_row_is_invented_from_the_rest_of_a_bad_cell(tmp_path):
    put(tmp_path, {"a.csv": b'id,text\n1,"first\nhe said "hi", ok\nthird, line"\n2,fine\n'})
    dataset = shard_file(tmp_path / "a.csv", skip_errors=True, text="text")
    assert (content(dataset, "text_0"), dataset.manifest.rejected) == ({"text_0": ["fine"]}, 1)


def test_vectors_with_decimal_commas(tmp_path):
    put(tmp_path, {"a.tsv": b"v\tn\n0,5 0,25\t1\n[0,5; 2]\t2\n1,2\t3\n1, 2\t4\n"})
    vectors = content(shard_file(tmp_path / "a.tsv", vector="v"), "vector")["vector"]
    assert vectors == [[0.5, 0.25], [0.5, 2], [1, 2], [1, 2]]


def test_json_with_a_lone_tag_and_a_column_that_one_file_leaves_empty(tmp_path):
    lines = b'{"t": "a", "l": ["x", "y"], "n": 1}\n{"t": "b", "l": "x", "n": 2}'
    put(tmp_path / "in [1]", {"a.jsonl": lines, "b.jsonl": b'{"t": "c", "l": ["y"], "n": null}'})
    dataset = shard_file(tmp_path / "in [1]/*.jsonl", text="t", label="l", keep="n")
    expected = {"label": [["x", "y"], ["x"], ["y"]], "keep:n": [1, 2, None]}
    assert content(dataset, *expected) == expected
