from html.parser import HTMLParser

import pyarrow as pa
import pytest

import scaleda
from tests.corpora import CORPORA, REVIEWS, tweets
from tests.support import write

ATTACK = '<script>alert("x")</script><img src=x onerror=alert(1)>'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.headings, self.text = [], set(), [], ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}
        assert not any("nan" in (value or "").split() for _, value in attributes)

    def handle_data(self, data):
        self.text += data
        if self.tags[-1:] == ["h2"] and data.strip():
            self.headings.append(data.split()[0])


def report(model, table, cli, tmp_path):
    model.save(tmp_path / "model")
    rows = write(table, tmp_path / "rows.parquet")
    cli("report", tmp_path / "model", rows, "--out", tmp_path / "report.html")
    return Page(tmp_path / "report.html")


@pytest.mark.parametrize(
    ("estimator", "corpus", "label", "sections"),
    [
        (scaleda.LogisticLDA, "pins", "topic", "Confusions Reliability"),
        (scaleda.LDA, "documents", None, "Reliability"),
        (scaleda.TAM, "tweets", "topic", "Attention Confusions Reliability"),
        (scaleda.TAM, "reviews", "tags", "Attention Tags Reliability"),
        (scaleda.TAM, "reviews", "rating", "Attention Answers"),
    ],
)
def test_each_model_gets_its_sections_in_one_file(
    estimator, corpus, label, sections, cli, tmp_path
):
    make, columns = CORPORA.get(corpus, REVIEWS)
    model = estimator(6, epochs=1).fit(make(), **columns, label=label)
    page = report(model, make(20, seed=1), cli, tmp_path)
    assert page.headings == ["Maps", "Topics", *sections.split(), "Training"]
    assert all(topic["name"] in page.text for topic in model.topics_)
    assert not page.attributes & {"src", "href"}


def test_markup_in_texts_ids_and_labels_stays_text(cli, tmp_path):
    frame = tweets(12).to_pandas().replace({"topic": {"space": ATTACK}})
    table = pa.table(frame.assign(text=ATTACK + " " + frame.text, author=frame.author + ATTACK))
    model = scaleda.LogisticLDA(epochs=1).fit(table, text="text", group="author", label="topic")
    page = report(model, table, cli, tmp_path)
    assert not {"script", "img"} & set(page.tags)
    assert ATTACK in page.text
    assert "they are no test" in page.text


def test_one_group_with_no_label_or_evidence_makes_a_report(tweet_model, cli, tmp_path):
    page = report(tweet_model, pa.table({"author": ["a"], "text": [""]}), cli, tmp_path)
    assert "no labels to check" in page.text


def test_a_file_of_the_users_is_not_replaced(tweet_model_folder, cli, tmp_path):
    rows = write(tweets(3), tmp_path / "rows.parquet")
    assert "is no report" in cli("report", tweet_model_folder, rows, "--out", rows, status=2).err
    for _ in range(2):
        cli("report", tweet_model_folder, rows, "--out", tmp_path / "report.html")
