"""A model as an MLflow pyfunc, for `mlflow.pyfunc.load_model` and `mlflow models serve`."""

from typing import Any

import pandas as pd
import pyarrow as pa
from mlflow.pyfunc.model import PythonModel, PythonModelContext

from scaleda.artifact.saved_model import SavedModel
from scaleda.inference.options import ScoreOptions
from scaleda.inference.predictor import Predictor
from scaleda.storage.location import Location


class ServedModel(PythonModel):
    """Gives one row for each input row, in order. The groups within a call count as complete."""

    def load_context(self, context: PythonModelContext) -> None:
        """Open the model folder that was registered."""
        (folder,) = context.artifacts.values()
        self._model = SavedModel.load(Location.of(folder))

    # With type hints here, MLflow would infer a signature in place of ours.
    def predict(self, context, model_input, params=None):  # type: ignore[no-untyped-def]
        """Score a DataFrame of raw rows. A row that has no group is scored alone."""
        given = {name: value for name, value in (params or {}).items() if value or name == "top"}
        predictor = Predictor(self._model, ScoreOptions.of(self._model, **given))
        rows, columns = model_input.reset_index(drop=True), self._model.manifest.columns
        if columns.group and columns.group not in rows:
            rows = rows.assign(**{columns.group: None})
        if not (columns.group and (is_alone := rows[columns.group].replace("", None).isna()).any()):
            return _answers(predictor, rows, {}).set_axis(model_input.index)
        parts = [_answers(predictor, rows[is_alone], {"group": None}).assign(group_id=None)]
        parts += [] if is_alone.all() else [_answers(predictor, rows[~is_alone], {})]
        answers = pd.concat(parts).sort_index()
        if columns.id not in rows:
            answers["item_id"] = answers.index
        return answers.set_axis(model_input.index)


def _answers(predictor: Predictor, rows: Any, columns: dict[str, Any]) -> Any:
    table = predictor.predict(rows, columns).one_row_per_input()
    lists = {f.name: table[f.name].to_pylist() for f in table.schema if pa.types.is_list(f.type)}
    return table.to_pandas().assign(**lists).set_axis(rows.index)
