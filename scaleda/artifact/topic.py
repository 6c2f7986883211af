"""What a model folder records about each topic."""

from typing import Any

from pydantic import Field

from scaleda.records import Record, fingerprint, is_empty


class Example(Record):
    """A training item that is typical of a topic, as it is shown to people."""

    id: str
    text: str | None = None
    thumbnail: str | None = None  # a JPEG, in base 64


class LabelShare(Record):
    """A label, and the share of a topic's labelled groups that have it."""

    label: str
    share: float


class Description(Record):
    """What a language model wrote about a topic."""

    name: str
    description: str
    named_by: str  # that language model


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
    lineage: str = ""  # the training or the split that made it; empty if the user named it
    is_renamed: bool = False
    description: str | None = Field(default=None, exclude_if=is_empty)  # one line
    parent: str | None = Field(default=None, exclude_if=is_empty)  # in the user's taxonomy
    # The language model that wrote the description, and the name unless it is the user's.
    named_by: str | None = Field(default=None, exclude_if=is_empty)
    # By key, the topics that edits retired in its favour, with the share of each that it took.
    sources: dict[str, float] = Field(default={}, exclude_if=is_empty)

    @property
    def key(self) -> str:
        """An id that two models share only if the topic of one continues that of the other."""
        return f"{self.lineage}/{self.topic}"

    @property
    def subject(self) -> str:
        """Like `key`, but it changes when the topic takes in another."""
        return fingerprint(self.key, self.sources)

    @property
    def has_users_name(self) -> bool:
        """Whether its name is a label, that of some seed words, or one that the user gave it."""
        return self.is_renamed or not self.lineage

    def described(self, found: Description) -> "Topic":
        """A copy with a language model's description, and its name unless the user gave one."""
        kept = {"name"} if self.has_users_name else None
        return self.model_copy(update=found.model_dump(exclude=kept))

    def public(self) -> dict[str, Any]:
        """The fields that `scaleda topics --json` shows."""
        hidden: Any = dict.fromkeys(("lineage", "is_renamed", "sources"), True)
        shown = self.model_dump(
            mode="json", exclude=hidden | {"typical": {"__all__": {"thumbnail"}}}
        )
        return shown | {
            "description": self.description,
            "named_by": self.named_by,
            "parent": self.parent,
        }


class TopicChange(Record):
    """What a retraining or edit did to a topic. A new one had no size; a retired one has none."""

    topic: str
    name: str
    size_before: float | None = None
    size: float | None = None
    similarity: float | None = None  # of a discovered topic to what it was

    @property
    def outcome(self) -> str:
        """Whether the topic is "new", "kept" or "retired"."""
        return "new" if self.size_before is None else "retired" if self.size is None else "kept"
