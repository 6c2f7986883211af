import json
import shutil
from datetime import UTC, date, datetime

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import scaleda
from scaleda.evaluation import shares as counting
from scaleda.inference import scored_rows
from scaleda.workflows.shares import shares
from tests.corpora import documents, reviews, tweets
from tests.support import ROOT, write

FORMULA = "=1+1\x1b[2J"


def posts(groups=40, seed=1):
    frame = tweets(groups, seed).to_pandas()
    days = pd.Timestamp("2026-01-25") + pd.to_timedelta(frame.id % 14, "D")
    party = frame.topic.map({"space": "left", "cooking": FORMULA, "baseball": " left "})
    frame = frame.assign(party=party, sent=days.dt.strftime("%Y-%m-%d"), stars=frame.id % 3 * 5)
    frame.loc[:2, "text"] = ""
    return frame


def scored(**columns):
    """A table of scores with the given columns."""
    size = len(next(iter(columns.values())))
    plain = {"group_id": np.arange(size), "topic": ["a"] * size, "status": ["ok"] * size}
    return pa.table(plain | columns)


def score(cli, model, frame, folder, *flags):
    cli("score", model, write(pa.table(frame), f"{folder}.parquet"), "--out", folder, *flags)
    return folder


@pytest.fixture
def scores(cli, tweet_model_folder, tmp_path):
    return score(cli, tweet_model_folder, posts(), tmp_path / "s", "--keep", "party,sent,stars")


def test_shares_are_those_that_pandas_counts(scores, cli):
    outcome = cli("shares", scores, "--by", "party", "--period", "month", "--json")
    found = pd.DataFrame(json.loads(outcome.out)).fillna({"party": "none"})
    items = pd.read_parquet(scores / "items").query("status != 'no_evidence'")
    cells = [items.sent.str[:7].rename("month"), items.party.str.strip().fillna("none")]
    expected = pd.crosstab(cells, items.topic, normalize="index")
    table = found.pivot(index=["month", "party"], columns="topic", values="share")
    pd.testing.assert_frame_equal(table, expected)
    groups = found.groupby(["month", "party"])["groups"].first()
    assert groups.to_dict() == items.groupby(cells).group_id.nunique().to_dict()
    assert ((found.low <= found.share) & (found.share <= found.high)).all()
    assert "3 rows had no evidence" in outcome.err


@pytest.mark.parametrize("format", ["csv", "xlsx"])
def test_scores_of_every_format_give_the_same(format, scores, cli, tweet_model_folder, tmp_path):
    frame, flags = posts(), ("--keep", "party,sent", "--format", format)
    frame["party"] = frame.party.str.removesuffix("\x1b[2J")  # a workbook cannot hold it
    other = score(cli, tweet_model_folder, frame, tmp_path / format, *flags)
    found, expected = (shares(each, ["party", "label"], period="week") for each in (other, scores))
    expected["party"] = expected.party.str.removesuffix("\x1b[2J")
    pd.testing.assert_frame_equal(found, expected)


@pytest.mark.parametrize("convert", [pd.DataFrame, pa.table, pl.from_pandas])
def test_tables_in_memory_give_the_same_as_the_folder(convert, scores, tweet_model):
    result = tweet_model.assign(convert(posts()), keep=["stars"])
    expected = shares(scores, "stars")
    assert expected.stars.unique().tolist() == [0, 5, 10]
    for given in (result, result.items):
        pd.testing.assert_frame_equal(shares(given, "stars"), expected)


def test_batches_and_partitions_change_nothing(monkeypatch):
    random = np.random.default_rng(0)
    draw = {"group_id": 30, "topic": 4, "side": 3}
    table = scored(**{name: random.integers(0, n, 900).astype(str) for name, n in draw.items()})
    whole = shares(table, "side")
    monkeypatch.setattr(counting, "PARTITION_ROWS", 100)
    monkeypatch.setattr(scored_rows, "BATCH_ROWS", 70)
    pd.testing.assert_frame_equal(shares(table, "side"), whole)


def test_intervals_cover_the_truth_only_with_the_author_as_the_unit():
    random, studies, authors, size = np.random.default_rng(0), 400, 30, 20
    tastes = random.beta(0.6, 1.4, studies * authors).repeat(size)
    table = scored(
        topic=np.where(random.random(len(tastes)) < tastes, "a", "b"),
        author=np.arange(studies * authors).repeat(size),
        study=np.arange(studies).repeat(authors * size),
    )
    grouped, naive = (
        shares(table, "study", group=group).query("topic == 'a'").eval("low <= 0.3 <= high").mean()
        for group in ("author", None)
    )
    assert naive < 0.7 < 0.92 < grouped < 0.99


def test_a_row_counts_under_each_of_its_tags():
    table = scored(tags=[["x", "y"], ["y", "y"], [], None], topic=["a", "b", "a", "b"])
    found = shares(table, "tags").query("topic == 'a'").fillna("none")
    assert found[["tags", "count", "rows"]].to_numpy().tolist() == [
        ["x", 1, 1],
        ["y", 1, 2],
        ["none", 1, 2],
    ]


def test_numbers_are_in_order_and_many_fractions_fall_into_ranges():
    assert shares(scored(n=["10", "9", "", "-1"]), "n").n.tolist()[:3] == ["-1", "9", "10"]
    found = shares(scored(price=np.arange(-20, 81) / 100), "price")
    assert found.price.tolist()[:3] == ["-0.2 to -0.1", "-0.1 to 0", "0 to 0.1"]
    assert found.rows.tolist() == [10] * 9 + [11]
    assert len(shares(scored(year=np.arange(100)), "year")) == 100


@pytest.mark.parametrize(
    "dates",
    [
        ["2026-01-04", "2026-01-04T23:30-02:00", "2026/01/11 10:00", "soon"],
        [date(2026, 1, 4), date(2026, 1, 5), date(2026, 1, 11), None],
        [*(datetime(2026, 1, day, 23, tzinfo=UTC) for day in (4, 5, 11)), None],
    ],
)
def test_weeks_start_on_monday_and_undated_rows_stay(dates, caplog):
    found = shares(scored(sent=dates), period="week").fillna("none")
    assert found.week.tolist() == ["2025-12-29", "2026-01-05", "none"]
    assert found.rows.tolist() == [1, 2, 1]
    assert "no date in 'sent'" in caplog.text


@pytest.mark.parametrize("words", [False, True])
def test_documents_are_counted_and_not_their_words(words, cli, tmp_path):
    table = documents(40)
    model = scaleda.LDA(4, epochs=1, folds=0).fit(table, text="text")
    model.save(tmp_path / "model")
    flags = "--keep", "topic", *["--words"] * words
    found = shares(score(cli, tmp_path / "model", table, tmp_path / "s", *flags), "topic")
    assert set(found.rows) == {10}
    assert set(found.input_topic) == set(table["topic"].to_pylist())
    names = {topic["topic"]: topic["name"] for topic in model.topics_}
    assert set(found.name) == set(names.values())
    in_memory = shares(model.assign(table, keep="topic", words=words), "topic", names=names)
    pd.testing.assert_frame_equal(in_memory, found)


def test_predicted_tags_and_numbers():
    table = reviews(80)
    result = scaleda.LogisticLDA().fit(table, text="text", label="tags").assign(table)
    expected = result.groups.to_pandas().label.explode().value_counts()
    assert expected.sum() > 80
    assert shares(result, of="label").set_index("label")["count"].to_dict() == expected.to_dict()
    result = scaleda.LogisticLDA().fit(table, text="text", label="rating").assign(table)
    assert " to " in shares(result, "label").label[0]
    with pytest.raises(scaleda.ScaledaError, match="give --by label"):
        shares(result, of="label")


@pytest.mark.parametrize("stored", sorted(ROOT.glob("tests/stored/v*")), ids=lambda p: p.name)
def test_stored_scores_and_nights(stored, tmp_path, caplog):
    for name in ("texts", "vectors"):
        counts = pd.read_parquet(stored / f"scores/{name}/items").topic.value_counts()
        found = shares(stored / f"scores/{name}").query("count > 0")
        assert found.set_index("topic")["count"].to_dict() == counts.to_dict()
    nights = shutil.copytree(stored / "nights", tmp_path / "nights")
    (nights / "date=2026-01-04").mkdir()
    days, month = (shares(nights, period=period) for period in ("day", "month"))
    assert days.day.unique().tolist() == ["2026-01-01", "2026-01-02", "2026-01-03"]
    assert month.rows[0] == days["count"].sum()
    assert month.groups[0] == days.groups[0]  # the same authors wrote every night
    assert "not finished are left out: '2026-01-04'" in caplog.text


def test_an_id_is_one_topic_only_along_a_lineage(cli, tmp_path):
    table, columns = tweets(60), {"text": "text", "group": "author"}
    first = scaleda.LogisticLDA(4, epochs=3, folds=0).fit(table, **columns)
    retrained = scaleda.LogisticLDA(4, epochs=1, folds=0).fit(table, **columns, start_from=first)
    unrelated = scaleda.LogisticLDA(4, epochs=3, folds=0, seed=5).fit(table, **columns)
    rows, nights = write(table, tmp_path / "rows.parquet"), tmp_path / "nights"
    for day, model in enumerate((first, retrained, unrelated), 1):
        model.save(folder := tmp_path / f"model{day}")
        cli(
            "nightly",
            folder,
            rows,
            "--out",
            nights,
            "--date",
            f"2026-01-0{day}",
            "--no-track",
            "--checks=off",
        )

    def ids():
        outcome = cli("shares", nights, "--period", "day", "--json")
        assert "3 models scored these nights" in outcome.err
        return pd.DataFrame(json.loads(outcome.out)).groupby("day").topic.agg(set).tolist()

    old, kept, new = ids()
    assert old == kept
    assert new == {topic["topic"] for topic in unrelated.topics_}
    assert not old & new
    unrelated.save(tmp_path / "model1", overwrite=True)
    shutil.rmtree(tmp_path / "model2")
    assert ids() == [old, kept, new]  # the group memory still tells


def test_a_topic_that_took_in_another_is_not_the_same_as_before(cli, tmp_path):
    table, before, after = tweets(40), tmp_path / "before", tmp_path / "after"
    scaleda.LogisticLDA(4, epochs=2, folds=0).fit(table, text="text", group="author").save(before)
    cli("topics", "merge", before, "t0", "t1", "--out", after)
    rows, nights = write(table, tmp_path / "rows.parquet"), tmp_path / "nights"
    for day, model in enumerate((before, after), 1):
        cli(
            "nightly",
            model,
            rows,
            "--out",
            nights,
            "--date",
            f"2026-01-0{day}",
            "--no-track",
            "--checks=off",
        )
    first, second = shares(nights, period="day").groupby("day").topic.agg(set)
    assert (len(first), len(second), first & second) == (4, 3, {"t2", "t3"})


def test_users_text_stays_text_in_terminals_and_spreadsheets(scores, cli, tmp_path):
    for flags in ((), ("--period", "week")):
        printed = cli("shares", scores, "--by", "party", *flags)
        assert "\x1b" not in printed.out + printed.err
        assert "=1+1" in printed.out
        assert "(blank)" in printed.out
    for name in ("shares.csv", "shares.xlsx"):
        cli("shares", scores, "--by", "party", "--out", tmp_path / name)
    assert pd.read_csv(tmp_path / "shares.csv").party[0] == f"'{FORMULA}"
    cell = openpyxl.load_workbook(tmp_path / "shares.xlsx").active["A2"]
    assert (cell.value[:4], cell.data_type) == ("=1+1", "s")
    assert "--overwrite" in cli("shares", scores, "--out", tmp_path / name, status=2).err
    cli("shares", scores, "--out", tmp_path / name, "--overwrite")


def test_mistakes_on_the_command_line(scores, cli, tweet_model_folder):
    def refusal(*arguments):
        return cli("shares", *arguments, status=2).err

    assert "Did you mean 'party'?" in refusal(scores, "--by", "partie")
    assert "ends in .csv or .xlsx" in refusal(scores, "--out", "shares.txt")
    assert "holds a scaleda model" in refusal(tweet_model_folder)
    assert "does not exist" in refusal(scores / "absent")
    next((scores / "items").iterdir()).write_bytes(b"PAR1 cut")
    assert "has lost 'items/part-00000.parquet'" in refusal(scores)


@pytest.mark.parametrize(
    ("columns", "arguments", "message"),
    [
        ({"x": ["a"]}, {"period": "day"}, "no kept column holds any"),
        ({"x": ["a"]}, {"period": "day", "date_column": "x"}, "does not hold dates"),
        ({"x": ["2026-01"]}, {"period": "week"}, "holds only months"),
        ({"x": ["2026-01"]}, {"date_column": "x"}, "Give --period"),
        ({"x": ["2026-01"]}, {"period": "year"}, "day, week or month"),
        ({"x": ["2026-01"], "y": ["2026-02"]}, {"period": "month"}, "Choose one"),
        ({"x": [{"y": 1}]}, {"by": "topics"}, "no column 'topics'"),
        ({"x": [[{"y": 1}]]}, {"by": "x"}, "not text or numbers"),
        ({"status": ["no_evidence"]}, {}, "nothing to count"),
        ({"x": range(1500), "topic": np.arange(1500).astype(str)}, {"by": "x"}, "fewer values"),
    ],
)
def test_mistakes_name_their_cause(columns, arguments, message):
    with pytest.raises(scaleda.ScaledaError, match=message):
        shares(scored(**columns), **arguments)


def test_an_estimator_gives_the_shares_of_its_own_answers_by_column_and_month():
    frame = posts().iloc[3:]
    model = scaleda.LogisticLDA(topics=4, epochs=1, folds=0).fit(frame, text="text", group="author")
    found = model.shares(frame, "stars", period="month", date_column="sent")
    is_chosen = (frame.stars == 5) & (frame.sent < "2026-02")
    expected = pd.Series(model.predict(frame)[is_chosen]).value_counts(normalize=True)
    january = found[(found.stars == 5) & (found.iloc[:, 0] == found.iloc[:, 0].min())]
    assert january.set_index("topic").share.to_dict() == pytest.approx(expected.to_dict())
