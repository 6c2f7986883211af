"""A row of the tables from which defaults and candidates are read."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

_Case = TypeVar("_Case")
_Value = TypeVar("_Value")
Choices = dict[str, Any]


@dataclass(frozen=True)
class Rule(Generic[_Case, _Value]):
    """If it applies to a case, it gives a value or a function of the case that makes one."""

    reason: str
    applies: Callable[[_Case], Any]
    gives: _Value | Callable[[_Case], _Value]

    def value(self, case: _Case) -> _Value:
        """What it gives for a case that it applies to."""
        return self.gives(case) if callable(self.gives) else self.gives
