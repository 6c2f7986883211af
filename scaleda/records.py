"""Typed, immutable records: the base of every setting and every stored JSON file."""

import hashlib
import json
from typing import Any, Self

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    """An immutable pydantic model that refuses unknown fields, NaN and infinity."""

    model_config = ConfigDict(
        defer_build=True,
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        validate_by_name=True,
        serialize_by_alias=True,
    )

    @classmethod
    def among(cls, values: dict[str, Any]) -> Self:
        """The record of those of the values that it has fields for."""
        return cls(**{name: value for name, value in values.items() if name in cls.model_fields})


def is_empty(value: Any) -> bool:
    """For `exclude_if`: a new field is not written while empty, so older fingerprints stand."""
    return not value


def fingerprint(*parts: Any) -> str:
    """Sixteen hex digits that change whenever one of the records or JSON values does."""
    text = json.dumps(parts, sort_keys=True, default=lambda part: part.model_dump(mode="json"))
    return hashlib.sha256(text.encode()).hexdigest()[:16]


class SettingsRecord(Record):
    """A group of settings. The docstring under each field describes it in docs/settings.md."""
