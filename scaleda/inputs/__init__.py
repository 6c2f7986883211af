"""The kinds of input that a row can hold, and the conversion of a user's columns.

To add a kind, write a module in this folder that defines `KIND`, and list it in `KINDS`. It then
has a flag on every command and a keyword in Python. docs/development.md has an example.
"""

import importlib
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from scaleda.inputs.base import InputKind

KINDS = {  # each module's name, which is also its flag, and the flag's help
    "text": "The column of text. May repeat, as for subject and body.",
    "vector": "The column of embeddings. May repeat, for columns of one number each.",
    "image": "The column of pictures, as bytes or as paths.",
    "feature": "A category or number beside those, such as a channel. May repeat.",
}
REPEATABLE = ("text", "vector", "feature")  # the kinds for which a user may name several columns


@cache
def input_kind(name: str) -> "InputKind":
    """The kind of input with this name. It is imported only now, so that `--help` stays quick."""
    kind: InputKind = importlib.import_module(f"{__name__}.{name}").KIND
    return kind
