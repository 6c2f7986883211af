"""A group's predicted label and its confidence, for each task."""

import numpy as np
import pyarrow as pa
from torch import Tensor

from scaleda.arrays.ragged import offsets_from_lengths
from scaleda.artifact.saved_model import SavedModel
from scaleda.ops.ranking import Ranking


def answer_columns(model: SavedModel, outputs: Tensor, top: int | None) -> dict[str, pa.Array]:
    """`label`, the uncalibrated `confidence` and, unless the label is a number, `labels`."""
    task, values = model.manifest.stats.task, outputs.cpu().numpy()
    if task == "regression":
        return {"label": pa.array(values[:, 0]), "confidence": pa.nulls(len(values), pa.float32())}
    ranking = Ranking.of(outputs, top)
    listed = {"labels": ranking.listed(model.classes, ("label", "probability"))}
    if task == "multiclass":
        return {"label": ranking.best(model.classes), "confidence": ranking.values[:, 0]} | listed
    rule = model.manifest.calibration.tags
    chosen = rule.choose(values)
    groups, tags = np.nonzero(chosen)
    likeliest_first = tags[np.lexsort((-values[chosen], groups))]
    offsets = offsets_from_lengths(chosen.sum(1)).astype(np.int32)
    return {
        "label": pa.ListArray.from_arrays(offsets, model.classes.take(likeliest_first)),
        "confidence": rule.probability(values),
    } | listed
