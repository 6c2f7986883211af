"""How well and how fast a student imitates its teacher, and its confidence without any label."""

import json
import time
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from scaleda.arrays.dense import Array
from scaleda.artifact.saved_model import SavedModel
from scaleda.batching.batch import Batch
from scaleda.dataset.validation import EMBEDDING
from scaleda.inference.predictor import Predictor
from scaleda.inference.sources import TableSource
from scaleda.models.scorer import Scorer
from scaleda.tasks import TASKS
from scaleda.tasks.calibration import Calibration
from scaleda.tasks.curve import fit_curve

_TIMED_SECONDS, _TEACHER_ROWS = 1.0, 256
_AS_TEXT = {"item_id": "string", "group_id": "string"}


def compare(
    teacher: SavedModel, student: Scorer, pairs: Iterable[tuple[Batch, Batch]]
) -> tuple[dict[str, float], Calibration, int]:
    """The agreement of each level, the student's calibration, and the number of groups.

    `pairs` are the batches that the same rows make for the teacher and for the student.

    Where they agree, the student is right as often as the teacher's confidence says. The rest of
    that confidence is divided among the other answers by the teacher's probabilities.
    """
    calibration, found = teacher.manifest.calibration, dict[str, list[Array]]()
    tasks = {"groups": teacher.task, "items": TASKS["multiclass"](())}
    for theirs, ours in pairs:
        both = teacher.scorer.infer(theirs, True), student.infer(ours, True)
        labels = [each.shares if each.labels is None else each.labels for each in both]
        for level, outputs in (("groups", labels), ("items", [each.items for each in both])):
            first, second = (output for output in outputs if output is not None)
            found.setdefault(level, []).append(tasks[level].compare(first, second, calibration))
    agreement, curves = {}, {}
    for level, parts in found.items():
        agreement[level] = tasks[level].agreement(columns := np.concatenate(parts))
        if curve := getattr(calibration, level):
            best, same, own = columns.T
            rest = (1 - curve(best)) * same / np.maximum(1 - best, same).clip(1e-9)
            fit = fit_curve(own, np.where(same == best, curve(best), rest))
            evidence = {"count": curve.count, "errors": curve.errors}  # all is the teacher's
            curves[level] = fit and fit.model_copy(update=evidence)
    return agreement, calibration.model_copy(update=curves), sum(map(len, found["groups"]))


def speed_up(teacher: SavedModel, student: SavedModel, rows: pa.Table, batch: Batch) -> float:
    """How many times as many rows a second the student scores in this process, from raw texts."""
    rows = rows.drop_columns([name for name in rows.column_names if name.startswith(EMBEDDING)])
    few = batch.offsets[min(len(batch), int(batch.offsets.searchsorted(_TEACHER_ROWS)))]
    return _rate(student, rows) / _rate(teacher, rows[:few])


def _rate(model: SavedModel, rows: pa.Table) -> float:
    def seconds(rows: pa.Table) -> float:
        start = time.perf_counter()
        list(Predictor(model).score(TableSource(model, rows, model.manifest.columns)))
        return time.perf_counter() - start

    rows = rows.replace_schema_metadata({"types": json.dumps(_AS_TEXT)})
    seconds(rows[:1])  # loads and caches
    times = [seconds(rows)]
    while sum(times) < _TIMED_SECONDS and len(times) < 3:
        times.append(seconds(rows))
    return len(rows) / min(times)
