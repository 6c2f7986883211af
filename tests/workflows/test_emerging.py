"""New subjects: the command, each night's summary, the report, and retraining with topics=auto."""

import json

import numpy as np
import pandas as pd
import pytest

import scaleda
from tests.corpora import TOPICS, sentence

FILLER = [a + b + c for a in "bdfklmnprstv" for b in ("an", "eu", "ip", "or") for c in "gkmsz"]
VOLCANO = "volcano lava eruption ash crater magma".split()


def stream(seed, rows=1000, new=0, by=None, day="2026-01-01", topics=TOPICS):
    """Posts of 100 authors. The first `new` are about a volcano, and may be `by` one author."""
    random = np.random.default_rng(seed)
    own = [*["volcano"] * new, *random.choice(topics, rows - new)]
    starts = [
        " ".join(random.choice(VOLCANO, 4)) if t == "volcano" else sentence(random, t) for t in own
    ]
    authors = [f"a{n}" for n in random.integers(100, size=rows)]
    return pd.DataFrame(
        {
            "id": [f"{seed}-{n}" for n in range(rows)],
            "text": [" ".join([start, *random.choice(FILLER, 4)]) for start in starts],
            "author": [by] * new + authors[new:] if by else authors,
            "own": own,
            "day": day,
        }
    )


@pytest.fixture(scope="module")
def model():
    return scaleda.LogisticLDA(topics=4).fit(stream(0), text="text", group="author", id="id")


@pytest.fixture
def folder(model, tmp_path):
    model.save(tmp_path / "model")
    return tmp_path / "model"


def saved(rows, tmp_path):
    rows.to_csv(tmp_path / "rows.csv", index=False)
    return tmp_path / "rows.csv"


def test_a_new_subject_is_listed_with_its_size_its_topics_and_typical_rows(cli, folder, tmp_path):
    rows = stream(1, new=60)
    (found,) = json.loads(cli("emerging", folder, saved(rows, tmp_path), "--json").out)
    assert set(found["words"][:6]) == set(VOLCANO)
    assert set(found["name"].replace(",", "").split()) <= set(VOLCANO)
    assert (found["rows"], found["groups"]) == pytest.approx(
        (60, rows.author[:60].nunique()), abs=2
    )
    assert (found["share"], found["share_before"]) == pytest.approx((0.06, 0), abs=0.002)
    assert {row["id"] for row in found["typical"]} < set(rows.id[:60])
    assert found["topics"][0]["share"] >= 0.25
    assert f"in {found['rows']} rows of" in cli("emerging", folder, tmp_path / "rows.csv").out


def test_when_nothing_is_new_it_says_so(cli, folder, tmp_path):
    outcome = cli("emerging", folder, saved(stream(2), tmp_path), "--json")
    assert json.loads(outcome.out) == []
    assert "Nothing is new" in outcome.err


def test_neither_one_accounts_campaign_nor_a_repost_is_a_trend(model):
    assert model.emerging(stream(3, new=100, by="loud")) == []
    rows = stream(4, new=100)
    rows.loc[:99, "text"] = [f"RT @user{n} {' '.join(VOLCANO + FILLER[:6])}" for n in range(100)]
    assert model.emerging(rows) == []


def test_a_known_subject_that_has_surged_is_listed(model):
    (found,) = model.emerging(stream(5, topics=["space"] * 9 + TOPICS))
    assert "orbit" in found["words"]
    assert (found["share_before"], found["share"]) == pytest.approx((0.25, 0.77), abs=0.07)


def test_earlier_rows_are_compared_with_when_there_are_dates(cli, folder, tmp_path):
    days = stream(6, new=60, day="30/01/2026"), stream(7, new=60, day="01/02/2026")
    command = "emerging", folder, saved(pd.concat(days), tmp_path), "--json", "--date-column", "day"
    assert json.loads(cli(*command, "--since", "2026-02-01").out) == []
    assert json.loads(cli(*command, "--since", "2026-01-01").out)[0]["rows"] == 120
    assert "--since" in cli(*command, status=2).err


def test_a_large_input_is_sampled_and_its_rows_are_counted(model, monkeypatch):
    monkeypatch.setattr("scaleda.emerging.subjects.MOST_ROWS", 800)
    assert model.emerging(stream(8, rows=2400, new=480))[0]["rows"] == pytest.approx(480, abs=70)


def test_nights_name_what_emerged_and_so_does_their_report(cli, folder, tmp_path):
    days = [stream(10 + n, 500, 50 * (n > 1), day=f"2026-03-0{n}") for n in (1, 2, 3)]
    dates = "--date-column", "day", "--date", "2026-03-01", "--until", "2026-03-03"
    rows, out = saved(pd.concat(days), tmp_path), tmp_path / "nights"
    outcome = cli("nightly", folder, rows, *dates, "--out", out, "--no-track", "--json")
    nights = json.loads(outcome.out)["nights"]
    assert [[round(s["rows"], -1) for s in night["emerging"]] for night in nights] == [
        [],
        [50],
        [50],
    ]
    assert "On 2026-03-01, no subject is new" in outcome.err
    assert "2026-03-02: Scored 500 rows" in outcome.err
    assert nights[1]["emerging"][0]["name"] in outcome.err
    assert days[1].text[0] not in (out / "date=2026-03-02/manifest.json").read_text()
    for arguments in ([out], [folder, out]):
        cli("report", *arguments, "--out", tmp_path / "report.html")
        page = (tmp_path / "report.html").read_text()
        assert "seen on 2 nights, from 2026-03-02 to 2026-03-03" in page
        assert "1,500 items" in page
    cli("report", folder, rows, "--out", tmp_path / "report.html")
    assert f'<span class="chip">{VOLCANO[0]}</span>' in (tmp_path / "report.html").read_text()


def test_retraining_adds_a_topic_for_what_is_new_and_keeps_the_others(cli, model, folder, tmp_path):
    before = model.predict(rows := stream(20, new=120, topics=TOPICS[:3]))
    absent = model.find_topics("investor funding founder")[0]["topic"]
    cli("topics", "rename", folder, absent, "Start-ups")
    flags = "--from", folder, "--out", tmp_path / "next", "--no-track"
    assert (
        "adding 1" in cli("train", "logistic-lda", saved(rows, tmp_path), "topics=auto", *flags).err
    )
    grown = scaleda.load(tmp_path / "next")
    names, after = {t["topic"]: t["name"] for t in grown.topics_}, grown.predict(rows)
    assert sorted(names) == ["t0", "t1", "t2", "t3", "t4"]
    assert names[absent] == "Start-ups"
    assert (after[:120] == "t4").mean() > 0.9
    assert (after == before)[120:].mean() > 0.9


def test_groups_are_listed_by_a_topic_and_by_likeness(cli, model, folder, tmp_path):
    random = np.random.default_rng(0)
    mixes = {
        "devoted": ["space"] * 45 + ["cooking"] * 5,
        "twin": ["space"] * 17 + ["cooking"] * 3,
        "passing": ["space"] * 2,
        "busy": ["space"] * 60 + ["baseball"] * 200,
        "cook": ["cooking"] * 30,
    }
    posts = [(name, sentence(random, topic, 12)) for name, own in mixes.items() for topic in own]
    rows, out = (
        saved(pd.DataFrame(posts, columns=["author", "text"]), tmp_path),
        tmp_path / "scores",
    )
    cli("topics", "rename", folder, model.find_topics("orbit rocket")[0]["topic"], "Space")
    cli("score", folder, rows, "--out", out)

    def ids(*flags):
        return [each["group_id"] for each in json.loads(cli("groups", out, *flags, "--json").out)]

    assert ids("--topic", "space") == ["devoted", "twin", "passing", "busy"]
    assert ids("--like", "devoted", "--count", "1") == ["twin"]
    assert "devoted" in cli("groups", out, "--topic", "Space").out
    (share,) = json.loads(cli("shares", out, "--topic", "Space", "--json").out)
    assert (share["name"], share["count"], share["rows"]) == ("Space", 124, 362)
    assert "'nobody'" in cli("groups", out, "--like", "nobody", status=2).err
    assert "Space" in cli("groups", out, "--topic", "Spcae", status=2).err
    assert "--topic" in cli("groups", out, status=2).err


def test_dropped_topics_go_to_other_and_no_real_one_grows(model):
    rows, named = stream(30), model.rename_topic("t1", "Junk")
    before, once = model.predict(rows), named.drop_topics("junk")
    assert (once.predict(rows) == np.where(before == "t1", "other", before)).all()
    twice = once.drop_topics("t3").predict(rows)
    assert (twice == np.where(np.isin(before, ["t1", "t3"]), "other", before)).mean() > 0.99
    with pytest.raises(scaleda.ScaledaError, match="must stay"):
        once.drop_topics("other")
