"""The model as MLflow loads it: this file is logged as the model's code."""

import pyarrow as pa
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel, PythonModelContext

from scaleda.artifact.saved_model import SavedModel
from scaleda.inference.in_memory import one_row_per_input, score_table
from scaleda.inference.options import ScoreOptions
from scaleda.storage.location import Location


class ScaledaModel(PythonModel):
    """Gives one row for each input row, in order. The groups within a call count as complete."""

    def load_context(self, context: PythonModelContext) -> None:
        (folder,) = context.artifacts.values()
        self._model = SavedModel.load(Location.of(folder))

    # With type hints here, MLflow would infer a signature in place of ours.
    def predict(self, context, model_input, params=None):  # type: ignore[no-untyped-def]
        given = {name: value for name, value in (params or {}).items() if value or name == "top"}
        options = ScoreOptions.of(self._model, **given)
        table = one_row_per_input(score_table(self._model, model_input, {}, options))
        lists = {
            field.name: table[field.name].to_pylist()
            for field in table.schema
            if pa.types.is_list(field.type)
        }
        return table.to_pandas().assign(**lists).set_axis(model_input.index)


set_model(ScaledaModel())
