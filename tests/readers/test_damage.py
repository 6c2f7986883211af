"""Files with one small fault, which must never change the other rows."""

import codecs
import json

import pyarrow as pa
import pytest

from scaleda.errors import ScaledaError
from tests.support import rows_of, shard_file

TEXTS = {
    "russian": "Сегодня в городе идёт дождь",
    "german": "Grüße an José",
    "chinese": "今天下雨",
    "english": "It rains",
}


def texts_of(dataset):
    return sorted(rows_of(dataset)["text_0"].to_pylist())


@pytest.mark.parametrize("language", TEXTS)
@pytest.mark.parametrize("form", ["csv", "bom", "jsonl"])
def test_one_bad_byte_costs_its_own_line(language, form, tmp_path):
    texts = [f"{TEXTS[language]} {number}" for number in range(50)] + ["José"]
    lines = ["n,text", *(f"1,{text}" for text in texts)]
    if form == "jsonl":
        lines = ["", *(json.dumps({"text": text}, ensure_ascii=False) for text in texts)]
    content = "\n".join(lines).encode().replace(b" 20", b" \xe920")
    file = tmp_path / ("rows.jsonl" if form == "jsonl" else "rows.csv")
    file.write_bytes(codecs.BOM_UTF8 * (form == "bom") + content)
    with pytest.raises(ScaledaError, match=r"line 22: .*--encoding.*--on-error skip"):
        shard_file(file, text="text")
    dataset = shard_file(file, skip_errors=True, text="text")
    assert (texts_of(dataset), dataset.manifest.rejected) == (sorted(texts[:20] + texts[21:]), 1)


@pytest.mark.parametrize("gap", [3, 800])
@pytest.mark.parametrize("second", ['{},it is 5",a', '{},"it is,a', '{},it is,a"', '"{},it is,a'])
def test_two_stray_quotes_swallow_no_row(gap, second, tmp_path):
    lines = ["n,text,label", *(f"{n},row number {n},a" for n in range(1000))]
    lines[11], lines[11 + gap] = '10,"quoted from,a', second.format(10 + gap)
    (file := tmp_path / "rows.csv").write_text("\n".join(lines))
    with pytest.raises(ScaledaError, match="line 12: a cell opens with a quote"):
        shard_file(file, text="text")
    manifest = shard_file(file, skip_errors=True, text="text").manifest
    assert (manifest.rows + manifest.rejected, manifest.rejected <= 2) == (1000, True)


def test_cells_of_several_lines_with_commas_stay_whole(tmp_path):
    texts = [
        "Hi, Ann\nyes, please\nthanks, Bo\nbye",
        "Dear all,\nregards,\nAnn",
        "a,b\n" * 30 + "c,d",
    ]
    (file := tmp_path / "rows.csv").write_text(
        "text,label\n" + "".join(f'"{t}",a\n' for t in texts)
    )
    assert texts_of(shard_file(file, text="text")) == sorted(texts)


def test_an_empty_file_beside_others_is_refused_unless_its_writer_has_finished(tmp_path, caplog):
    (folder := tmp_path / "in").mkdir()
    (folder / "a.csv").write_text("text\nrow")
    (folder / "b.csv").touch()
    with pytest.raises(ScaledaError, match=r"b\.csv is empty"):
        shard_file(folder, text="text")
    (folder / "_SUCCESS").touch()
    assert texts_of(shard_file(folder, text="text")) == ["row"]
    assert "being empty: 'b.csv'" in caplog.text


def test_a_delta_tables_partitions_come_from_its_log(tmp_path):
    deltalake = pytest.importorskip("deltalake")
    rows = pa.table({"text": ["a", "b", "c"], "label": ["x y", "z", None]})
    deltalake.write_deltalake(folder := tmp_path / "label=wrong", rows, partition_by="label")
    (folder / "label=z").rename(folder / "Xq")
    (log,) = (folder / "_delta_log").glob("*.json")
    log.write_text(log.read_text().replace("label=z/", "Xq/"))
    stored = rows_of(shard_file(folder, text="text", label="label")).sort_by("text_0")
    assert stored["label"].to_pylist() == ["x y", "z", None]
