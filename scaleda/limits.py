"""Bounds that users set through the environment: on the size of their input, and on waiting."""

import os
from dataclasses import dataclass, fields
from functools import cache
from typing import Self

from scaleda.errors import ScaledaError

REQUEST_BYTES = 4 << 20  # of `scaleda serve`
LEASE_SECONDS = 300
_MOST_RETRIES = 9  # that MLflow allows


@dataclass(frozen=True)
class Limits:
    """Upper bounds on the size of the input. A command reads them and sends them to its tasks."""

    row_bytes: int = 64 << 20
    json_depth: int = 100
    image_pixels: int = 250_000_000
    vector_length: int = 65_536
    labels: int = 10_000

    @classmethod
    def current(cls) -> Self:
        """The limits that the `SCALEDA_MAX_*` environment variables set now."""
        return cls(*(_whole_number(_variable(f.name), getattr(cls, f.name)) for f in fields(cls)))

    def describe(self, name: str) -> str:
        """Words for an error message that give a limit and the variable that raises it."""
        return f"the limit of {getattr(self, name):,} ({_variable(name)})"


def wait_seconds() -> int:
    """The seconds to wait for something outside, such as a cluster's nodes or a tracking server."""
    return _whole_number("SCALEDA_WAIT_SECONDS", 60)


def retries() -> int:
    """How often to repeat a request, so that pauses which double from a second outlast the wait."""
    return min(wait_seconds().bit_length(), _MOST_RETRIES)


@cache
def _variable(limit: str) -> str:
    return f"SCALEDA_MAX_{limit.upper()}"


def _whole_number(variable: str, default: int) -> int:
    if not (text := os.environ.get(variable)):
        return default
    if not text.isdecimal() or not int(text):
        raise ScaledaError(f"{variable} must be a whole number above 0, not {text!r}.")
    return int(text)
