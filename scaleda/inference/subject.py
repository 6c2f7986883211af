"""What is recorded of a subject that has emerged."""

from typing import Any

from scaleda.artifact.topic import Example
from scaleda.records import Record


class Absorber(Record):
    """A topic of the model, and the share of a subject's rows that it gets."""

    topic: str
    name: str
    share: float


class Subject(Record):
    """Some alike rows, which are far commoner than they were."""

    name: str
    words: tuple[str, ...]
    rows: int
    groups: int
    share: float  # of the recent rows
    share_before: float
    topics: tuple[Absorber, ...] = ()
    typical: tuple[Example, ...] = ()  # none in what is stored

    def public(self) -> dict[str, Any]:
        """The fields that `scaleda emerging --json` shows."""
        return self.model_dump(mode="json", exclude={"typical": {"__all__": {"thumbnail"}}})

    def is_like(self, other: "Subject") -> bool:
        """Whether the two share some of their first words, as one subject does on two nights."""
        return len({*self.words[:5]} & {*other.words[:5]}) >= min(2, len(self.words))
