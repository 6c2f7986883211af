"""The errors that scaleda raises when the user can fix the cause, and help for wording them."""

import difflib
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

_SAME_IN_PYTHON = """
    by date-column date-format explain gpu group group-labels half-life id image item-label
    item-labels keep label label-separator level min-confidence missing order overwrite parent
    period precision seen split taxonomy text trust-code vector words workers
""".split()
_ARGUMENTS = {flag: flag.replace("-", "_") for flag in _SAME_IN_PYTHON}
_ARGUMENTS |= {
    "feature": "features",
    "from": "start_from",
    "input": "table",
    "weight": "sample_weight",
}


class ScaledaError(ValueError):
    """A mistake in the input, settings or set-up. The message names the cause and the way out."""


class NoRowsError(ScaledaError):
    """The input is absent or empty, which for one night of several need not stop the others."""


class NewerFormatError(ScaledaError):
    """A later release has written the file, so it must not be taken for a damaged one."""


def suggest(name: str, known: Iterable[str]) -> str:
    """Say which of `known` is nearest to `name`, or list them when none is near."""
    choices = sorted(set(known))
    nearest = difflib.get_close_matches(name, choices, n=1)
    return f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {examples(choices, 40)}."


def examples(values: Iterable[object], most: int = 3) -> str:
    """Quote the first few values for a message."""
    listed = list(values)
    more = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(repr(value) for value in listed[:most]) + more


@contextmanager
def in_python_terms() -> Iterator[None]:
    """Make the errors of a block or a function name Python's arguments in place of flags."""

    def argument(flag: re.Match[str]) -> str:
        return f"`{_ARGUMENTS[flag[1]]}`" if flag[1] in _ARGUMENTS else flag[0]

    try:
        yield
    except ScaledaError as error:
        error.args = (re.sub(r"(?<!\S)--([a-z][a-z-]*)", argument, str(error)),)
        raise
