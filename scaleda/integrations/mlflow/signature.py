"""The pyfunc's signature: the raw columns that a model was trained on, and those of its answer."""

from typing import Any

import pyarrow as pa
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, DataType, ParamSchema, ParamSpec, Schema
from mlflow.types.schema import AnyType, Array, Object, Property

from scaleda.artifact.saved_model import SavedModel
from scaleda.inference.options import DEFAULT_TOP
from scaleda.inference.pipeline import score_table
from scaleda.inference.predictor import Predictor

MEMORY = "group_memory"  # an optional column, with the earlier topic counts of the row's group
# Whoever loads the model may set these. A request cannot, since it must not name a path.
CONFIG: dict[str, Any] = {"memory": "", "half_life": 0.0}


def _has_memory_column(model: SavedModel) -> bool:
    """Whether a request may bring its groups' earlier topic counts."""
    columns = model.manifest.columns
    return model.scorer.USES_GROUP_MEMORY and bool(columns.group) and MEMORY not in columns.required


def signature(model: SavedModel) -> ModelSignature:
    """Ids may be of any type. Texts are optional to MLflow, which otherwise refuses a null."""
    columns, types = model.manifest.columns, model.manifest.types
    inputs = {name: ColSpec(DataType.string, name, required=False) for name in columns.text}
    others, is_alone = (
        (n for n in columns.content if n not in columns.text),
        len(columns.inputs) == 1,
    )
    inputs |= {name: ColSpec(AnyType(), name, required=is_alone) for name in others}
    for key in filter(
        None, (columns.group, columns.id, columns.order, MEMORY * _has_memory_column(model))
    ):
        inputs.setdefault(key, ColSpec(AnyType(), key, required=False))

    empty = {name: pa.array([], pa.string()) for name in columns.content}
    empty |= {columns.order: pa.array([], pa.int64())} if columns.order else {}
    for name, part in ((columns.id, "item_id"), (columns.group, "group_id")):
        if name:
            empty[name] = pa.array([], pa.type_for_alias(types[part]))
    answer = score_table(Predictor(model), empty, {}).one_row_per_input()
    limits = [ParamSpec(name, DataType.double, 0.0) for name in ("min_confidence", "precision")]
    return ModelSignature(
        Schema(list(inputs.values())),
        Schema(
            [
                ColSpec(_type(field.type), field.name, field.name != "group_id")
                for field in answer.schema
            ]
        ),
        ParamSchema(
            [
                ParamSpec("top", DataType.long, DEFAULT_TOP),
                ParamSpec("explain", DataType.boolean, False),
                *limits,
            ]
        ),
    )


def _type(kind: pa.DataType) -> DataType | Array | Object:
    if pa.types.is_list(kind):
        return Array(_type(kind.value_type))
    if pa.types.is_struct(kind):
        return Object([Property(field.name, _type(field.type)) for field in kind])
    if pa.types.is_floating(kind):
        return DataType.float if kind == pa.float32() else DataType.double
    if pa.types.is_integer(kind):
        return DataType.long
    return DataType.boolean if pa.types.is_boolean(kind) else DataType.string
