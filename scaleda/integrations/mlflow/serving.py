"""A model as an MLflow pyfunc, for `mlflow.pyfunc.load_model` and `mlflow models serve`."""

from functools import partial
from typing import Any

import pandas as pd
import pyarrow as pa
from mlflow.pyfunc.model import PythonModel, PythonModelContext

from scaleda.artifact.saved_model import SavedModel
from scaleda.errors import ScaledaError
from scaleda.inference.earlier import EarlierCounts
from scaleda.inference.options import ScoreOptions
from scaleda.inference.predictor import Predictor
from scaleda.integrations.mlflow.signature import CONFIG, MEMORY, has_memory_column
from scaleda.nightly.online import open_memory
from scaleda.storage.location import Location


class ServedModel(PythonModel):
    """Gives one row for each input row, in order. The groups within a call count as complete."""

    def load_context(self, context: PythonModelContext) -> None:
        """Open the model folder that was registered."""
        (folder,) = context.artifacts.values()
        self._model, config = (
            SavedModel.load(Location.of(folder)),
            CONFIG | (context.model_config or {}),
        )
        self._nights = partial(
            open_memory, self._model, config["memory"] or None, config["half_life"] or None
        )
        self._nights()  # a wrong folder fails now. Each call looks again, for any new night.

    # With type hints here, MLflow would infer a signature in place of ours.
    def predict(self, context, model_input, params=None):  # type: ignore[no-untyped-def]
        """Score a DataFrame of raw rows. A row that has no group is scored alone."""
        given = {name: value for name, value in (params or {}).items() if value or name == "top"}
        predictor = Predictor(self._model, ScoreOptions.of(self._model, **given))
        rows, columns = model_input.reset_index(drop=True), self._model.manifest.columns
        if not columns.group:
            return _answers(predictor, rows, {}).set_axis(model_input.index)
        if columns.group not in rows:
            rows = rows.assign(**{columns.group: None})
        is_alone, parts = rows[columns.group].replace("", None).isna(), []
        if is_alone.any():
            parts.append(_answers(predictor, rows[is_alone], {"group": None}).assign(group_id=None))
        if not (parts and is_alone.all()):
            parts.append(_answers(predictor, rows[~is_alone], {}, self._memory(rows[~is_alone])))
        answers = pd.concat(parts).sort_index()
        if columns.id not in rows:
            answers["item_id"] = answers.index
        return answers.set_axis(model_input.index)

    def _memory(self, rows: Any) -> EarlierCounts | None:
        """The counts that the rows bring for their groups, or else those of the nights."""
        if not has_memory_column(self._model) or MEMORY not in rows or rows[MEMORY].isna().all():
            return self._nights()
        given = rows[rows[MEMORY].notna()]
        counts = dict(zip(given[self._model.manifest.columns.group], given[MEMORY], strict=True))
        if not all(isinstance(each, dict) for each in counts.values()):
            raise ScaledaError(f'`{MEMORY}` takes counts by topic, such as {{"sport": 12}}.')
        return open_memory(self._model, counts, None)


def _answers(
    predictor: Predictor, rows: Any, columns: dict[str, Any], memory: EarlierCounts | None = None
) -> Any:
    table = predictor.predict(rows, columns, memory).one_row_per_input()
    lists = {f.name: table[f.name].to_pylist() for f in table.schema if pa.types.is_list(f.type)}
    return table.to_pandas().assign(**lists).set_axis(rows.index)
