"""`scaleda label next` and `check`, and the way back into training."""

import numpy as np
import openpyxl
import pandas as pd
import pytest

import scaleda
from scaleda import ScaledaError
from scaleda.estimators.base import saved_model
from tests.corpora import TOPICS, documents, pins, reviews, tweets

TEXTS = {"text": "text", "id": "id"}


def fill_in(file, truths, rows):
    book = openpyxl.load_workbook(file)
    for id_cell, label_cell in book.worksheets[0][f"A2:B{rows + 1}"]:
        label_cell.value = truths[id_cell.value]
    book.save(file)
    return [cell.value for cell in book.worksheets[0]["A"][1:]]


def test_two_partly_filled_workbooks_go_straight_back(cli, tmp_path):
    rows = documents().to_pandas()
    rows = rows.assign(id=[f"{n:03}" for n in rows.index], text="=1+1 " + rows.text)
    rows.to_csv(data := tmp_path / "rows.csv", index=False)
    truths, given, asked = dict(zip(rows.id, rows.topic, strict=True)), [], []
    train = "train", "logistic-lda", data, "--text", "text", "--id", "id", "--no-track"
    cli(*train, "topics=4", "--out", tmp_path / "0")
    for number in (1, 2):
        sheet = tmp_path / f"batch[{number}].xlsx"
        cli("label", "next", tmp_path / str(number - 1), data, "--count", 10, "--out", sheet)
        asked.append(fill_in(sheet, truths, 8))
        given += ["--group-labels", sheet]
        cli(*train, *given, "--out", tmp_path / str(number))
    assert {truths[key] for key in asked[0][:8]} == set(TOPICS)
    assert not set(asked[0][:8]) & set(asked[1])
    model = scaleda.load(tmp_path / "2")
    assert saved_model(model).manifest.stats.labelled_groups == 16
    assert model.score(rows, rows.topic) > 0.95

    work, choices = openpyxl.load_workbook(sheet).worksheets
    header = "group_id label text suggested_label second_guess third_guess".split()
    assert [cell.value for cell in work[1]] == header
    assert (work["C2"].data_type, work["C2"].value[:4]) == ("s", "=1+1")
    (offer,) = work.data_validations.dataValidation
    assert (str(offer.sqref), offer.formula1) == ("B2:B11", f"'{choices.title}'!$A$1:$A$4")
    assert [cell.value for cell in choices["A"]] == TOPICS
    again = "label", "next", tmp_path / "2", data, "--out", sheet
    assert "exists" in cli(*again, status=2).err


def test_the_picks_are_doubtful_and_are_no_copies_of_each_other():
    rows = documents().to_pandas()
    model = scaleda.LogisticLDA().fit(rows[:40], **TEXTS, label="topic")
    mixed = ["orbit oven comet garlic", "inning investor homer equity"]
    extra = pd.DataFrame({"id": [f"x{n}" for n in range(20)], "text": mixed * 10})
    picks = model.label_next(pd.concat([rows.drop(columns="topic"), extra]), 8)
    assert picks.text.isin(mixed).any()
    assert picks.text.is_unique
    assert not picks.group_id.isin(rows.id[:40]).any()


def test_items_and_groups_each_have_their_worksheet(tweet_model):
    rows = tweets(seed=1).to_pandas().drop(columns="topic")
    groups = tweet_model.label_next(rows, 5)
    items = tweet_model.label_next(rows, 8, level="items", keep=["own_topic"])
    assert groups.text[0].split("\n")[0] == rows.text[rows.author == groups.group_id[0]].iloc[0]
    assert list(items.text) == list(rows.text[items.item_id])
    items["label"] = items.own_topic
    model = scaleda.LogisticLDA()
    with pytest.raises(ScaledaError, match=r"are items\. Give it with `item_labels`"):
        model.fit(rows, **TEXTS, group="author", group_labels=items)
    model.fit(rows, **TEXTS, group="author", item_labels=items)
    assert "item_id" in model.label_next(rows, 1)


def test_a_worksheet_adds_to_the_inputs_labels_and_a_later_file_corrects_an_earlier(tmp_path):
    rows = documents(12).to_pandas().assign(id=lambda r: "=" + r.id + " x")
    rows["few"] = rows.topic.where(rows.index < 4)
    model = scaleda.LogisticLDA().fit(rows, **TEXTS, label="few")

    def counts(*files):
        stats = saved_model(
            model.fit(rows, **TEXTS, label="few", group_labels=[*files])
        ).manifest.stats
        return dict(zip(stats.classes, stats.class_counts, strict=True))

    first, second, blank = (tmp_path / f"{name}.csv" for name in ("first", "second", "blank"))
    header = "group_id,label,suggested_label\n"
    first.write_text(header + "'=d4 x,a,space\n'=d5 x,a,space\n'=d6 x,,space\n")
    second.write_text(header + "'=d5 x,b,space\n'=d0 x,b,space\n")
    blank.write_text(header + "'=d7 x,,space\n")
    assert counts(first, second, blank) == {"a": 1, "b": 2, "cooking": 1, "space": 1, "startup": 1}
    assert counts({"=d4 x": "a"}, {"=d5 x": "b"}) == {"a": 1, "b": 1}  # as one plain table does


def test_tags_are_typed_with_bars_between_them(cli, tmp_path):
    rows = reviews().to_pandas()
    rows["few"] = rows.tags.where(rows.index < 30)
    rows.to_parquet(data := tmp_path / "rows.parquet")
    scaleda.LogisticLDA().fit(rows, **TEXTS, label="few").save(tmp_path / "model")
    cli(
        "label",
        "next",
        tmp_path / "model",
        data,
        "--count",
        5,
        "--out",
        sheet := tmp_path / "s.csv",
    )
    batch = pd.read_csv(sheet)
    assert set("|".join(batch.suggested_tags.dropna()).split("|")) <= set(TOPICS)
    batch.assign(label="space|new").to_csv(sheet, index=False)
    model = scaleda.LogisticLDA().fit(rows, **TEXTS, label="few", group_labels=sheet)
    assert saved_model(model).manifest.stats.labelled_groups == 35
    assert set(model.classes_) == {*TOPICS, "new"}


@pytest.mark.parametrize(
    ("make", "columns", "key", "label"),
    [
        (documents, TEXTS, "id", "label"),
        (tweets, TEXTS | {"group": "author"}, "author", "label"),
        (pins, {"vector": "vector", "id": "id", "group": "author"}, "id", "item_label"),
    ],
)
def test_changed_labels_are_the_top_suspects(make, columns, key, label):
    rows = make().to_pandas()
    truths = rows["topic" if label == "label" else "own_topic"]
    changed = rows[key].unique()[::20]
    others = truths.map(dict(zip(TOPICS, np.roll(TOPICS, 1), strict=True)))
    rows["given"] = others.where(rows[key].isin(changed), truths)
    model = scaleda.LogisticLDA(epochs=1, folds=0).fit(rows, **columns, **{label: "given"})
    suspects = model.label_check(rows, len(changed))
    ids, expected = suspects.iloc[:, 0], dict(zip(rows[key], truths, strict=True))
    assert ids.isin(changed).mean() > 0.9
    assert np.mean(suspects.suggested_label == ids.map(expected)) > 0.9
    assert suspects.doubt.is_monotonic_decreasing


@pytest.mark.parametrize(("label", "wrong"), [("tags", TOPICS), ("rating", 1020.0)])
def test_tags_and_numbers_are_checked_too(label, wrong):
    rows = reviews().to_pandas()
    rows.at[7, label] = wrong
    model = scaleda.LogisticLDA().fit(rows, **TEXTS, label=label)
    assert list(model.label_check(rows, 1).group_id) == ["r7"]


def test_what_cannot_be_done_is_said(tweet_model):
    with pytest.raises(ScaledaError, match="None of the groups is left to label"):
        tweet_model.label_next(tweets())
    with pytest.raises(ScaledaError, match="No label was found to check"):
        tweet_model.label_check(tweets().drop_columns("topic"))
    with pytest.raises(ScaledaError, match="Only whole groups"):
        scaleda.LDA(2).fit(documents(), **TEXTS).label_next(documents(), level="items")
