import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import scaleda
from scaleda.artifact.topic import Description
from scaleda.report import outline
from tests.corpora import CORPORA, REVIEWS, tweets
from tests.report.pages import MARKUP, dated_tweets, report
from tests.support import write

FOLDS = "Attention", "Reliability", "confusion matrix", "the weakest", "against the truth"


@pytest.mark.parametrize(
    ("estimator", "corpus", "label", "figure", "folds"),
    [
        (scaleda.LogisticLDA, "pins", "topic", "Commonest label", "Reliability matrix weakest"),
        (scaleda.LDA, "documents", None, "Shuffled words", "Reliability"),
        (scaleda.TAM, "tweets", "topic", "Commonest label", "Attention Reliability matrix weakest"),
        (scaleda.TAM, "reviews", "tags", "Commonest tag", "Attention Reliability weakest"),
        (scaleda.TAM, "reviews", "rating", "Always the mean", "Attention truth"),
    ],
)
@pytest.mark.usefixtures("real_maps")
def test_each_model_gets_its_sections_in_one_file(
    estimator, corpus, label, figure, folds, cli, tmp_path
):
    make, columns = CORPORA.get(corpus, REVIEWS)
    model = estimator(6, epochs=1, folds=0).fit(make(), **columns, label=label)
    page = report(model, make(20, seed=1), cli, tmp_path)
    text = page["model"] + (page["mistakes"] if label else "")
    assert {fold.split()[-1] for fold in FOLDS if fold in text} == set(folds.split())
    assert figure in page["summary"]
    for number, topic in enumerate(model.topics_):
        assert topic["name"] in page["topics"]
        assert topic["name"] in page[f"topic-{number}"]
    assert page.links <= {f"#{id}" for id in page.ids}


def test_sizes_and_examples_are_those_of_the_file(tweet_model, cli, tmp_path):
    frame = dated_tweets(24).query("topic == 'space' or author == 'g1'")
    counts = tweet_model.assign(frame).items.topic.value_counts()
    page = report(tweet_model, frame, cli, tmp_path, "--title", "What we wrote")
    share = f"{counts['space'] / len(frame):.1%}"
    assert page["summary"].startswith("What we wrote")
    assert f"The largest is space, with {share}" in page["summary"]
    assert f"{share} of the items ({counts['space']})" in page["topic-2"]
    quoted = frame[[text in page["topic-2"] for text in frame.text]]
    assert len(quoted) >= 12
    assert set(quoted.topic) == {"space"}
    assert "None of these items" in page["topic-0"]


def test_the_summary_says_what_stands_out(tweet_model, cli, tmp_path):
    frame = dated_tweets()
    frame["coin"] = frame.author.str[1:].astype(int) // 4 % 2
    page = report(tweet_model, frame, cli, tmp_path, "--by", "side,coin", "--by", "sent")
    assert re.search(r"cooking stands out most. It took \S+ on 2026-03-10", page["summary"])
    assert re.search(
        r"difference is in space: \S+ for left, against \S+ for right", page["summary"]
    )
    assert (
        "By coin, the 95% intervals of the 2 values that are drawn leave it open" in page["summary"]
    )
    commonest = frame.groupby("author").topic.first().value_counts(normalize=True).max()
    assert f"commonest label would be right on {commonest:.1%}" in page["summary"]
    flags = "--date-column", "sent", "--period", "month"
    assert "in 2026-03," in report(tweet_model, frame, cli, tmp_path, *flags)["shares-1"]


def test_sparse_periods_are_not_drawn(tweet_model, cli, tmp_path):
    frame = dated_tweets(40)
    frame["sent"] = [f"2026-03-{1 + number % 14:02}" for number in frame.id]
    frame.loc[0, "sent"] = "2026-02-01"
    shares = report(tweet_model, frame, cli, tmp_path, "--by", "sent")["shares-1"]
    assert "days with few rows are not drawn" in shares
    assert "2026-02-01" not in shares
    assert "2026-03-01" in shares


def test_a_confusion_quotes_the_texts_that_it_was_made_on(tweet_model, cli, tmp_path):
    frame = dated_tweets(12)
    frame.loc[frame.author == "g2", "topic"] = "cooking"
    page = report(tweet_model, frame, cli, tmp_path)
    assert "cooking taken for space 1 of 4" in page["mistakes"]
    assert [*frame.author[[text in page["mistakes"] for text in frame.text]]] == ["g2"] * 3


def test_numbers_show_the_largest_errors_first(cli, tmp_path):
    make, columns = REVIEWS
    model = scaleda.LogisticLDA().fit(make(80), **columns, label="rating")
    frame = make(20, seed=1).to_pandas()
    frame.loc[7, "rating"] = 2000
    mistakes = report(model, frame, cli, tmp_path)["mistakes"]
    assert re.search(rf"furthest off. 2000 taken for \S+ {frame.text[7][:50]}", mistakes)


def test_names_by_a_language_model_are_marked_and_labels_give_nmi(cli, tmp_path):
    model = scaleda.LogisticLDA(4, epochs=2, folds=0).fit(tweets(40), text="text", group="author")
    first, *others = model._saved.topics
    named = first.described(Description(name="Hobbies", description="Fun.", named_by="llama"))
    model._saved = replace(model._saved, topics=(named, *others))
    page = report(model, tweets(20, seed=1), cli, tmp_path, "--label", "topic")
    assert "HobbiesAI Fun." in page["topics"]
    assert "name and description are model-made, by llama" in page["topic-0"]
    assert "model-made" not in page["topic-1"]
    found, chance = re.search(r"labels (\S+) Shuffled topics: (\S+)", page["summary"]).groups()
    assert float(chance) < 0.4 < float(found)


def test_of_very_many_topics_only_the_largest_are_listed(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(outline, "MOST_TOPICS", 4)
    model = scaleda.LogisticLDA(6, epochs=1, folds=0).fit(tweets(40), text="text", group="author")
    page = report(model, dated_tweets(20), cli, tmp_path, "--by", "side")
    assert sum(id.startswith("topic-") for id in page.ids) == 4
    assert "Only the 4 largest are listed" in page["topics"]
    assert page.links <= {f"#{id}" for id in page.ids}


def test_markup_in_texts_ids_labels_and_columns_stays_text(cli, tmp_path):
    frame = tweets(12).to_pandas().replace({"topic": {"space": MARKUP}})
    frame = frame.assign(text=MARKUP + " " + frame.text, author=frame.author + MARKUP)
    model = scaleda.LogisticLDA(epochs=1, folds=0).fit(
        frame, text="text", group="author", label="topic"
    )
    page = report(model, frame, cli, tmp_path, "--by", "topic", "--title", MARKUP)
    assert (page.tags.count("script"), page.tags.count("img")) == (1, 0)
    assert all(MARKUP in page[id] for id in ("summary", "topics", "shares-1", "topic-0"))
    assert "they are no test" in page["summary"]
    assert "mistakes" not in page.ids


def test_one_group_with_no_label_or_evidence_makes_a_report(tweet_model, cli, tmp_path):
    page = report(tweet_model, {"author": ["a"], "text": [""]}, cli, tmp_path, "--by", "author")
    assert "no labels to check" in page["model"]
    assert "None of the items" in page["summary"]


def test_columns_that_cannot_be_used_are_refused(tweet_model_folder, cli, tmp_path):
    rows, dataset = write(tweets(3), tmp_path / "rows.parquet"), tmp_path / "dataset"
    cli("shard", rows, "--text", "text", "--group", "author", "--out", dataset)
    for arguments, message in (
        ((rows, "--by", "topics"), "Did you mean 'topic'?"),
        ((rows, "--period", "day"), "with --date-column"),
        ((rows, "--date-column", "topic"), "does not hold dates"),
        ((dataset, "--by", "topic"), "Shard it with --keep topic"),
    ):
        out = "--out", tmp_path / "report.html"
        assert message in cli("report", tweet_model_folder, *arguments, *out, status=2).err
    assert not (tmp_path / "report.html").exists()


def test_a_file_of_the_users_is_not_replaced(tweet_model_folder, cli, tmp_path):
    rows = write(tweets(3), tmp_path / "rows.parquet")
    assert "is no report" in cli("report", tweet_model_folder, rows, "--out", rows, status=2).err
    for _ in range(2):
        cli("report", tweet_model_folder, rows, "--out", tmp_path / "report.html")


def test_one_account_among_many_stands_out(tweet_model, cli, tmp_path):
    frame = tweets(200, seed=1, purity=0).to_pandas()
    frame = frame[(frame.own_topic != "space") | (frame.id % 10 == 0)].assign(
        author=lambda f: f.id % 20
    )
    small = tweets(12, seed=2, purity=0).to_pandas().query("own_topic == 'space'")
    frame = pd.concat([frame, small.assign(author=99, id=-1 - small.id)]).drop(columns="topic")
    page = report(tweet_model, frame.assign(account=frame.author), cli, tmp_path, "--by", "account")
    assert re.search(
        r"By account, the clearest difference is in space: \S+ for 99,", page["summary"]
    )


def test_the_matrix_holds_the_classes_that_are_confused(cli, tmp_path):
    names = [f"c{n:02}" for n in range(40)]
    known = {"text": [f"{n} {n}{w}" for n in names for w in "abc"], "label": np.repeat(names, 3)}
    model = scaleda.LogisticLDA(folds=0).fit(known, text="text", label="label")
    new = {"text": [f"{n} new" for n in names], "label": [*names[:38], "c39", "c38"]}
    said = report(model, new, cli, tmp_path)["mistakes"]
    assert "They hold 2 of the 2 errors" in said
    assert re.search(r"F1 ?c38 ?1 ?0.00", said)
