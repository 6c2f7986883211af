"""What a model folder records about each topic."""

from typing import Any

from scaleda.records import Record


class Example(Record):
    """A training item that is typical of a topic, as it is shown to people."""

    id: str
    text: str | None = None
    thumbnail: str | None = None  # a JPEG, in base 64


class LabelShare(Record):
    """A label, and the share of a topic's labelled groups that have it."""

    label: str
    share: float


class Topic(Record):
    """One topic's id, name, size, top words and examples."""

    topic: str  # as in the scores
    name: str
    size: float  # its share of the training items
    words: tuple[str, ...] = ()
    typical: tuple[Example, ...] = ()
    labels: tuple[LabelShare, ...] = ()  # the commonest of its groups, unless it is a label
    mean_label: float | None = None  # of its groups, if labels are numbers
    is_dead: bool = False
    duplicate_of: str | None = None
    lineage: str = ""  # the training that discovered it; empty if the user named it
    is_renamed: bool = False
    description: str | None = None  # one line, by a language model
    named_by: str | None = None  # the language model that wrote the description, and any new name

    @property
    def key(self) -> str:
        """An id that two models share only if the topic of one continues that of the other."""
        return f"{self.lineage}/{self.topic}"

    def public(self) -> dict[str, Any]:
        """The fields that `scaleda topics --json` shows."""
        hidden: Any = {"lineage": True, "is_renamed": True, "typical": {"__all__": {"thumbnail"}}}
        return self.model_dump(mode="json", exclude=hidden)


class TopicChange(Record):
    """What a retraining did to a topic. A new one had no size, and a retired one has none."""

    topic: str
    name: str
    size_before: float | None = None
    size: float | None = None
    similarity: float | None = None  # of a discovered topic to what it was

    @property
    def outcome(self) -> str:
        """Whether the topic is "new", "kept" or "retired"."""
        return "new" if self.size_before is None else "retired" if self.size is None else "kept"
