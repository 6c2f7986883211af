"""Each limit refuses by name, and gives way when its variable is raised."""

import json
import struct
import zlib

import pyarrow as pa
import pytest
from PIL import Image

import scaleda
from scaleda.readers import streams
from tests.corpora import documents
from tests.support import shard_file, write


def long_line(folder):
    (folder / "a.csv").write_text("id,text\n1,a\n2," + "word " * 40)
    return shard_file(folder / "a.csv", text="text")


def long_cell(folder):
    return shard_file(write(pa.table({"text": ["word " * 40]}), folder / "a.parquet"), text="text")


def long_file(folder):
    (folder / "in").mkdir(exist_ok=True)
    (folder / "in/a.txt").write_text("word " * 40)
    return shard_file(folder / "in", text="text")


def nested(folder):
    (folder / "a.jsonl").write_text('{"text": "[[[[[["}\n{"text": "a", "more": [[[[[1]]]]]}')
    return shard_file(folder / "a.jsonl", text="text")


def picture(folder):
    Image.new("L", (20, 10)).save(folder / "a.png")
    return shard_file(folder / "a.png", image="image")


def vectors(folder):
    return shard_file(write(pa.table({"v": [[0.5] * 9]}), folder / "a.parquet"), vector="v")


def labels(folder):
    return scaleda.LogisticLDA(epochs=1, folds=0).fit(documents(), text="text", label="topic")


@pytest.mark.parametrize(
    ("name", "size", "attempt"),
    [
        ("ROW_BYTES", 202, long_line),
        ("ROW_BYTES", 200, long_cell),
        ("ROW_BYTES", 200, long_file),
        ("JSON_DEPTH", 6, nested),
        ("IMAGE_PIXELS", 200, picture),
        ("VECTOR_LENGTH", 9, vectors),
        ("LABELS", 4, labels),
    ],
)
def test_a_limit_holds_exactly(name, size, attempt, tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 64)
    monkeypatch.setenv(variable := f"SCALEDA_MAX_{name}", str(size - 1))
    with pytest.raises(scaleda.ScaledaError, match=rf"limit of {size - 1} \({variable}\)"):
        attempt(tmp_path)
    monkeypatch.setenv(variable, str(size))
    assert attempt(tmp_path)


def test_by_default_a_small_file_that_claims_a_huge_picture_is_not_decoded(tmp_path):
    Image.new("L", (1, 1)).save(path := tmp_path / "a.png")
    png = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", 100_000, 100_000) + png[24:29]
    path.write_bytes(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])
    with pytest.raises(scaleda.ScaledaError, match="more pixels"):
        shard_file(path, image="image")


def test_by_default_endless_nesting_is_set_aside(tmp_path):
    lines = ['{"text": "a", "x": ' + "[" * 10**6 + "]" * 10**6 + "}", json.dumps({"text": "b"})]
    (tmp_path / "a.jsonl").write_text("\n".join(lines))
    manifest = shard_file(tmp_path / "a.jsonl", skip_errors=True, text="text").manifest
    assert (manifest.rows, manifest.rejected) == (1, 1)


def test_a_limit_that_is_no_number_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("SCALEDA_MAX_ROW_BYTES", "1GB")
    with pytest.raises(scaleda.ScaledaError, match="must be a whole number"):
        long_cell(tmp_path)
