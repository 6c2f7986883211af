"""Making a report and reading it without a browser."""

from html.parser import HTMLParser

import pandas as pd
import pyarrow as pa

from tests.corpora import tweets
from tests.support import write

MARKUP = '</script><script>alert("x")</script><img src=x onerror=alert(1)>'


class Page(HTMLParser):
    """A report's tags, its links, and the text of each part that has an id."""

    def __init__(self, path):
        super().__init__()
        self.path, self.tags, self.links, self._texts, self._id = path, [], set(), {"": ""}, ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links |= {value for name, value in attributes if name in ("src", "href")}
        assert not any({"nan", "inf"} & set((value or "").split()) for _, value in attributes)
        self._id = dict(attributes).get("id", self._id)
        self._texts.setdefault(self._id, "")

    def handle_data(self, data):
        self._texts[self._id] += data

    @property
    def ids(self):
        return set(self._texts)

    def __getitem__(self, id):
        return " ".join(self._texts[id].split())


def report(model, table, cli, tmp_path, *flags):
    model.save(tmp_path / "model")
    rows = write(pa.table(table), tmp_path / "rows.parquet")
    cli("report", tmp_path / "model", rows, "--out", tmp_path / "report.html", *flags)
    return Page(tmp_path / "report.html")


def dated_tweets(groups=60):
    """The left writes about space, and cooking takes over in March."""
    frame = tweets(groups, seed=1, purity=1).to_pandas()
    author = frame.author.str[1:].astype(int)
    month = (author // 4 % 2 + 1).where(frame.topic != "cooking", 3)
    return frame.assign(
        side=frame.topic.eq("space").map({True: "left", False: "right"}),
        sent=pd.to_datetime("2026-0" + month.astype(str) + "-10"),
    )
