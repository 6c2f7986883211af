"""What a model folder records about each topic."""

from typing import Any

from scaleda.records import Record


class Example(Record):
    id: str
    text: str | None = None
    thumbnail: str | None = None  # a JPEG, in base 64


class LabelShare(Record):
    label: str
    share: float


class Topic(Record):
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

    @property
    def key(self) -> str:
        """The same in two models only if one's topic continues the other's."""
        return f"{self.lineage}/{self.topic}"

    def public(self) -> dict[str, Any]:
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
        return "new" if self.size_before is None else "retired" if self.size is None else "kept"
