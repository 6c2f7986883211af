import decimal
import uuid

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

from scaleda.inference import export
from scaleda.storage.location import Location
from tests.corpora import TOPICS, tweets
from tests.support import flags, write

READERS = {"csv": pd.read_csv, "xlsx": pd.read_excel}
TEXTS = ["=1+1", "+SUM(A1)", "@jürgen", "-0.5", "#N/A", 'Äpfel, "so"\nsay']


@pytest.mark.parametrize("format", READERS)
@pytest.mark.parametrize("top", [2, "all"])
def test_flat_files_hold_the_scores_of_every_shard(
    format, top, cli, tweet_model, tweet_model_folder, tmp_path
):
    new, data, out = tweets(12, seed=1), tmp_path / "data", tmp_path / "out"
    columns = flags(text="text", group="author", id="id", keep="text", shards=3, out=data)
    cli("shard", write(new, tmp_path / "new.parquet"), *columns)
    cli("score", tweet_model_folder, data, *flags(out=out, format=format, top=top))
    assert {p.name for p in out.iterdir()} == {
        f"items.{format}",
        f"groups.{format}",
        "manifest.json",
    }

    items = READERS[format](out / f"items.{format}").sort_values("item_id")
    assert items.text.tolist() == new["text"].to_pylist()
    shares = tweet_model.transform(new)
    if top == "all":
        assert items[[f"share_{t}" for t in TOPICS]].to_numpy() == pytest.approx(shares, abs=1e-5)
    else:
        assert list(items)[4:8] == ["topic_1", "share_1", "topic_2", "share_2"]
        assert items.share_1.to_numpy() == pytest.approx(shares.max(1), abs=1e-5)
    assert len(READERS[format](out / f"groups.{format}")) == 12


def test_in_a_csv_a_formula_stays_text_and_a_name_or_number_stays_as_it_is(tmp_path):
    table = pa.table({"=head": TEXTS, "tags": [["=a", "b"]] * 6, "more": [{"n": 1}] * 6})
    export.export([table], Location.of(tmp_path / "items.csv"), by_name=False)
    assert pd.read_csv(tmp_path / "items.csv", keep_default_na=False).to_dict("list") == {
        "'=head": ["'=1+1", "'+SUM(A1)", *TEXTS[2:]],
        "tags": ["'=a|b"] * 6,
        "more": ['{"n": 1}'] * 6,
    }


def test_a_workbook_keeps_texts_and_long_ids_and_spills_onto_more_sheets(tmp_path, monkeypatch):
    monkeypatch.setattr(export, "SHEET_ROWS", 4)
    table = pa.table({"text": [*TEXTS, "bell\a"], "id": [2**53 + 1] * 7})
    export.export([table[:3], table[3:]], Location.of(tmp_path / "items.xlsx"), by_name=False)
    book = openpyxl.load_workbook(tmp_path / "items.xlsx")
    rows = [row for sheet in book for row in sheet.iter_rows(min_row=2)]
    assert book.sheetnames == ["items", "items 2"]
    assert [row[0].value for row in rows] == [*TEXTS, "bell "]
    assert {(row[0].data_type, row[1].value) for row in rows} == {("s", "9007199254740993")}


def test_kept_columns_of_any_type_or_name_come_through(tweet_model):
    kept = {
        "topic": [["a", None]],
        "input_topic": [decimal.Decimal(10**19 + 1)],
        "key": pa.array([bytes(16)], pa.uuid()),
    }
    rows = pa.table({"author": ["a"], "text": ["orbit"]} | kept)
    flat = export.flatten(tweet_model.assign(rows, keep=list(kept)).items, by_name=False)
    assert list(flat.to_pylist()[0].values())[-4:-1] == [
        "a|",
        str(10**19 + 1),
        str(uuid.UUID(int=0)),
    ]


@pytest.mark.parametrize("ending", ["csv", "xlsx", "parquet"])
def test_an_output_that_is_named_as_a_file_is_one(
    ending, cli, tweet_model, tweet_model_folder, tmp_path
):
    rows, out = tweets(8, seed=1).to_pandas(), tmp_path / f"scores.{ending}"
    rows.assign(author=rows.author.where(rows.index > 0)).to_csv(file := tmp_path / "rows.csv")
    command = ["score", tweet_model_folder, file, "--on-error", "skip", "--keep", "text", "--out"]
    assert "rejected rows are in" in cli(*command, out).err
    found = getattr(pd, f"read_{ending.replace('xlsx', 'excel')}")(out)
    expected = tweet_model.assign(rows[1:]).rows
    assert found.text.tolist() == rows.text[1:].tolist()
    assert (
        found[["topic", "group_label"]].values.tolist()
        == expected[["topic", "group_label"]].values.tolist()
    )
    assert "--overwrite" in cli(*command, out, status=2).err
    assert ".csv or" in cli(*command, tmp_path / "scores.json", status=2).err
