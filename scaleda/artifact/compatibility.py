"""Whether an input suits a model, and which of its columns to read."""

from functools import lru_cache
from typing import Any

from scaleda.artifact.saved_model import SavedModel
from scaleda.errors import ScaledaError
from scaleda.inputs.columns import Columns
from scaleda.readers.chunk import match_name


def scoring_columns(
    model: SavedModel, given: dict[str, Any], known: list[str], labels: bool = False
) -> Columns:
    """The columns that the user names, and otherwise those that the model was trained with.

    Of the latter, the id and the labels need not be `known`. Labels are read only for evaluation.
    """
    chosen = tuple((role, tuple(v) if isinstance(v, list) else v) for role, v in given.items())
    return _columns(model.manifest.columns, model.reads_documents, chosen, tuple(known), labels)


@lru_cache(64)  # a service asks the same at every call
def _columns(
    trained: Columns,
    reads_documents: bool,
    given: tuple[tuple[str, Any], ...],
    known: tuple[str, ...],
    labels: bool,
) -> Columns:
    optional = {"id": trained.id, "label": trained.label, "item_label": trained.item_label}
    present = {
        role: name if name and match_name(name, known) else None for role, name in optional.items()
    }
    unread = {} if labels else {"label": None, "item_label": None}
    unused = dict.fromkeys(["keep", *trained.for_training.values()])
    columns = trained.replace(**present | unused | dict(given) | unread)
    columns = columns if columns.group else columns.replace(order=None)
    _check_roles(trained, reads_documents, columns)
    return columns


def check_columns(model: SavedModel, columns: Columns, vector_length: int) -> None:
    """Refuse a dataset whose kind, columns or vector length the model cannot read."""
    _check_roles(model.manifest.columns, model.reads_documents, columns)
    if vector_length not in (0, expected := model.raw_vector_length):
        raise ScaledaError(
            f"The model reads vectors of {expected} numbers, not of {vector_length}."
        )


def _check_roles(trained: Columns, reads_documents: bool, columns: Columns) -> None:
    if _content(columns) != _content(trained):
        raise ScaledaError(
            f"The model reads {_content(trained)}, but the input has {_content(columns)}."
        )
    if columns.split != trained.split:
        raise ScaledaError(
            f"The model was trained with split={trained.split}, so leave it at that."
        )
    if trained.order and columns.group and not columns.order:
        raise ScaledaError("The model reads each group in an order. Name that with --order.")
    if reads_documents and columns.group:
        raise ScaledaError(
            "The model was trained on whole documents, so it cannot score texts in groups. "
            "Leave out --group, or train with it."
        )


def _content(columns: Columns) -> str:
    """A vector may stand in any number of columns."""
    counts = {kind: 1 if kind == "vector" else len(names) for kind, names in columns.inputs.items()}
    return " and ".join(f"{count} --{kind} column(s)" for kind, count in counts.items())
