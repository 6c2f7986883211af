"""How a report and a trained model show in a notebook."""

import html
import os
from dataclasses import dataclass, field

from scaleda.artifact.saved_model import SavedModel
from scaleda.evaluation.counts import TITLES
from scaleda.report.page import template
from scaleda.storage.location import Location

_LISTED_TOPICS = 15


@dataclass(frozen=True)
class Report:
    """The page of `scaleda report`, as one text of `html`."""

    html: str = field(repr=False)

    def save(self, file: str | os.PathLike[str]) -> None:
        """Write the page to a file."""
        Location.of(file).write(self.html.encode())

    def _repr_html_(self) -> str:
        """In a frame, so that its styles and its script cannot touch the notebook."""
        return (
            f'<iframe title="Report" sandbox="allow-scripts" srcdoc="{html.escape(self.html)}" '
            'style="width:100%;height:720px;border:0"></iframe>'
        )


def summary(model: SavedModel, name: str) -> str:
    """A model's held-out figures and its largest topics, as HTML."""
    largest = sorted(model.topics, key=lambda topic: -topic.size)[:_LISTED_TOPICS]
    return template("notebook.html").render(model=model, name=name, topics=largest, titles=TITLES)
