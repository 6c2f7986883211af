"""Which of the user's columns holds the text, the group, the label and so on."""

from typing import Any, Literal

import pyarrow as pa
from pydantic import ConfigDict, Field, field_validator

from scaleda.errors import ScaledaError, suggest
from scaleda.inputs import KINDS, REPEATABLE, input_kind
from scaleda.inputs.base import InputKind
from scaleda.records import Record, is_empty


class Columns(Record):
    """The name of the user's column for each role. A kind of input has a role of its own name."""

    model_config = ConfigDict(extra="allow")  # for kinds of input that have no field below

    text: tuple[str, ...] = ()
    vector: str | tuple[str, ...] | None = None
    image: str | None = None
    feature: tuple[str, ...] = Field((), exclude_if=is_empty)
    group: str | None = None
    order: str | None = Field(None, exclude_if=is_empty)  # a position or time within the group
    split: Literal["sentences", "paragraphs"] | None = Field(None, exclude_if=is_empty)
    weight: str | None = Field(None, exclude_if=is_empty)  # only training reads it
    id: str | None = None
    label: str | None = None
    item_label: str | None = None
    parent: str | None = Field(None, exclude_if=is_empty)  # the broader class above the label
    keep: tuple[str, ...] = ()
    label_separator: str | None = None  # between the tags in a cell of `label`
    date_format: str | None = Field(None, exclude_if=is_empty)  # of `order`, and of any date column
    missing: tuple[str, ...] = Field((), exclude_if=is_empty)  # groups and labels that are unknown

    @field_validator("missing", mode="before")
    @classmethod
    def _as_texts(cls, values: Any) -> Any:
        several = values if isinstance(values, list | tuple) else [values] * (values is not None)
        return tuple(str(value).strip() for value in several)

    @field_validator("text", "feature", "keep", mode="before")
    @classmethod
    def _one_or_many(cls, names: Any) -> Any:
        return (names,) if isinstance(names, str) else names or ()

    @field_validator("vector", mode="before")
    @classmethod
    def _bare_if_one(cls, names: Any) -> Any:
        return names[0] if isinstance(names, list | tuple) and len(names) == 1 else names or None

    @classmethod
    def from_arguments(cls, roles: dict[str, Any]) -> "Columns":
        """Check a user's keyword arguments, such as `text="body"`, and build the columns."""
        known, roles = {*cls.model_fields, *KINDS}, with_role_names(roles)
        if roles.get("split") not in (None, "sentences", "paragraphs"):
            raise ScaledaError("`split` must be sentences or paragraphs.")
        for role, names in roles.items():
            if role not in known:
                raise ScaledaError(f"There is no argument {role!r}. {suggest(role, known)}")
            several = role in ("keep", *REPEATABLE) and isinstance(names, list | tuple)
            are_names = all(isinstance(n, str | None) for n in (names if several else [names]))
            if not (are_names or role == "missing"):
                raise ScaledaError(
                    f"`{role}` takes the name of a column, not a {type(names).__name__}."
                )
        return cls(**roles)

    def check(self) -> None:
        """Refuse columns that do not describe items, or that label items which are only words."""
        if self.item_kind == "document" and self.item_label:
            raise ScaledaError(
                "Without --group each text is a document, whose items are its words. "
                "Give its label with --label, not --item-label."
            )
        if self.split and (self.group or self.order or self.item_label or len(self.text) != 1):
            raise ScaledaError(
                "--split makes each row a group of the passages of one --text, so it goes with "
                "none of --group, --order and --item-label."
            )
        if self.order and not self.group:
            raise ScaledaError("--order is the order within a group, so it needs --group.")

    @property
    def has_groups(self) -> bool:
        """Whether a group may have several stored rows."""
        return bool(self.group or self.split)

    @property
    def has_order(self) -> bool:
        """Whether the rows of a group have an order."""
        return bool(self.order or self.split)

    @property
    def given(self) -> dict[str, Any]:
        """The roles that have a column."""
        return self.model_dump(exclude_defaults=True, exclude_none=True)

    @property
    def inputs(self) -> dict[str, list[str]]:
        """The columns of each kind of input that was named."""
        named = {kind: names for kind in KINDS if (names := getattr(self, kind, None))}
        return {
            kind: [*names] if isinstance(names, list | tuple) else [names]
            for kind, names in named.items()
        }

    @property
    def item_kind(self) -> str:
        """The kinds of input, such as "text+image", or "document" for texts alone with no group."""
        if not self.inputs.keys() - {"feature"}:
            *others, last = (f"--{kind}" for kind in KINDS if kind != "feature")
            raise ScaledaError(f"Name the items with {', '.join(others)} or {last}.")
        return (
            "document"
            if [*self.inputs] == ["text"] and not self.has_groups
            else "+".join(self.inputs)
        )

    @property
    def kinds(self) -> dict[str, InputKind]:
        """The kind of each part of an item, by its name."""
        return {name: input_kind(name) for name in self.inputs}

    @property
    def vector_input(self) -> tuple[list[str], InputKind] | None:
        """The user's columns that are stored side by side as vectors, and their kind."""
        found = [(self.inputs[n], kind) for n, kind in self.kinds.items() if kind.stores_vectors]
        if len(found) > 1:
            raise ScaledaError(f"Only one of {[names[0] for names, _ in found]} can be the vector.")
        return found[0] if found else None

    def preview(self, rows: pa.Table, row: int) -> dict[str, str]:
        """How to show a stored row to people: a short `text`, a `thumbnail`, both or neither."""
        return {k: v for kind in self.kinds.values() for k, v in kind.preview(rows, row).items()}

    @property
    def content(self) -> list[str]:
        """The columns that a model reads."""
        return [name for names in self.inputs.values() for name in names]

    @property
    def required(self) -> list[str]:
        """The columns that every file must have. A file may lack the label columns."""
        names = (*self.content, self.group, self.id, self.order, *self.for_training, *self.keep)
        return list(dict.fromkeys(name for name in names if name))

    @property
    def for_training(self) -> dict[str, str]:
        """By their names, the roles of the columns that only training reads."""
        roles = {self.weight: "weight", self.parent: "parent"}
        return {name: role for name, role in roles.items() if name}

    @property
    def labels(self) -> list[str]:
        """The columns of group labels and of item labels, as far as they are named."""
        return [name for name in (self.label, self.item_label) if name]

    def replace(self, **roles: Any) -> "Columns":
        """A copy with other columns for these roles. None removes a role."""
        return Columns(**self.given | roles)


def with_role_names(arguments: dict[str, Any]) -> dict[str, Any]:
    """Python's keywords `features` and `sample_weight`, under the names of their roles."""
    roles = {"features": "feature", "sample_weight": "weight"}
    return {roles.get(name, name): value for name, value in arguments.items()}
