"""Finding the topics that are nearest to a text."""

import re
from typing import Any

from scaleda.artifact.saved_model import SavedModel
from scaleda.errors import ScaledaError
from scaleda.inference.options import ScoreOptions
from scaleda.inference.pipeline import score_table
from scaleda.inference.predictor import Predictor

FOUND = 5  # topics, by default


def find_topics(model: SavedModel, text: str, top: int = FOUND) -> list[dict[str, Any]]:
    """The nearest topics first, each with the `probability` that the model gives it for the text.

    A topic whose name is the user's or a language model's comes first if that name holds the text.
    """
    columns = model.manifest.columns
    if not columns.text:
        raise ScaledaError("This model reads no text, so its topics cannot be found by one.")
    if not text.strip():
        raise ScaledaError("Give a word or a text to look for.")
    row = {name: [text if name in columns.text else None] for name in columns.content}
    scores = score_table(
        Predictor(model, ScoreOptions(top=len(model.topics))), row, {"group": None, "id": None}
    )
    (answer,) = (scores.items or scores.groups).to_pylist()
    shares = {each["topic"]: each["share"] for each in answer["topics"]}
    pattern = re.compile(rf"(?<![a-z]){re.escape(text.strip())}(?![a-z])", re.IGNORECASE)
    named = {
        t.topic for t in model.topics if (t.has_users_name or t.named_by) and pattern.search(t.name)
    }
    found = [t for t in model.topics if answer["status"] == "ok" or t.topic in named]
    if not found:
        raise ScaledaError(f"The model knows no word of {text!r}, stop words aside. Try others.")
    found.sort(key=lambda topic: (topic.topic not in named, -shares[topic.topic]))
    return [topic.public() | {"probability": shares[topic.topic]} for topic in found[:top]]
