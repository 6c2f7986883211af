"""Which of the user's columns plays which part."""

from typing import Any, Literal

from pydantic import field_validator

from scaleda.errors import ScaledaError, suggest
from scaleda.records import Record

Kind = Literal["document", "text", "vector", "image"]
_CONTENT = ("text", "vector", "image")


class Columns(Record):
    text: tuple[str, ...] = ()
    vector: str | None = None
    image: str | None = None
    group: str | None = None
    id: str | None = None
    label: str | None = None
    item_label: str | None = None
    keep: tuple[str, ...] = ()
    label_separator: str | None = None  # between the tags in a cell of `label`

    @field_validator("text", "keep", mode="before")
    @classmethod
    def _one_or_many(cls, names: Any) -> Any:
        return (names,) if isinstance(names, str) else names or ()

    @classmethod
    def named(cls, roles: dict[str, Any]) -> "Columns":
        """From a user's keyword arguments."""
        for role, names in roles.items():
            if role not in cls.model_fields:
                raise ScaledaError(
                    f"There is no argument {role!r}. {suggest(role, cls.model_fields)}"
                )
            several = role in ("text", "keep") and isinstance(names, list | tuple)
            if not all(isinstance(name, str | None) for name in (names if several else [names])):
                raise ScaledaError(
                    f"`{role}` takes the name of a column, not a {type(names).__name__}."
                )
        return cls(**roles)

    def check(self) -> None:
        if self.kind == "document" and self.item_label:
            raise ScaledaError(
                "Without --group each text is a document, whose items are its words. "
                "Give its label with --label, not --item-label."
            )

    @property
    def given(self) -> dict[str, Any]:
        return self.model_dump(exclude_defaults=True)

    @property
    def kind(self) -> Kind:
        if sum(role in self.given for role in _CONTENT) != 1:
            raise ScaledaError("Name the items with exactly one of --text, --vector and --image.")
        if self.text:
            return "text" if self.group else "document"
        return "vector" if self.vector else "image"

    @property
    def content(self) -> list[str]:
        return [name for name in (*self.text, self.vector, self.image) if name]

    @property
    def required(self) -> list[str]:
        """The columns that every file must have. A file may lack the label columns."""
        names = (*self.content, self.group, self.id, *self.keep)
        return list(dict.fromkeys(name for name in names if name))

    @property
    def labels(self) -> list[str]:
        return [name for name in (self.label, self.item_label) if name]

    def replace(self, **roles: Any) -> "Columns":
        return Columns(**self.given | roles)
