"""The script that MLflow stores with a registered model, and runs to load it.

It may run beside any later scaleda, so it uses only the public Python interface.
"""

from typing import Any

import pandas as pd
import pyarrow as pa
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel, PythonModelContext

import scaleda

MEMORY = "group_memory"  # an optional column, with the earlier topic counts of the row's group


class ServedModel(PythonModel):
    """Gives one row for each input row, in order. The groups within a call count as complete."""

    def load_context(self, context: PythonModelContext) -> None:
        """Open the model folder that was registered."""
        (folder,) = context.artifacts.values()
        self._model, config = scaleda.load(folder), context.model_config or {}
        self._nights: dict[str, Any] = {
            key: config.get(key) or None for key in ("memory", "half_life")
        }
        columns = self._model.columns_
        self._group, self._id = columns.get("group"), columns.get("id")
        names = [n for v in columns.values() for n in (v if isinstance(v, list) else [v])]
        self._reads_memory = MEMORY not in names
        if any(self._nights.values()):  # a wrong folder fails now, and not at the first call
            self._model.assign({name: pa.array([], pa.string()) for name in names}, **self._nights)

    # With type hints here, MLflow would infer a signature in place of ours.
    def predict(self, context, model_input, params=None):  # type: ignore[no-untyped-def]
        """Score a DataFrame of raw rows. A row that has no group is scored alone."""
        options = {name: value for name, value in (params or {}).items() if value or name == "top"}
        rows, group = model_input.reset_index(drop=True), self._group
        if not group:
            return self._answers(rows, options).set_axis(model_input.index)
        if group not in rows:
            rows = rows.assign(**{group: None})
        is_alone, parts = rows[group].replace("", None).isna(), []
        if is_alone.any():
            parts.append(
                self._answers(rows[is_alone], options | {"group": None}).assign(group_id=None)
            )
        if not (parts and is_alone.all()):
            parts.append(self._answers(rows[~is_alone], options | self._memory(rows[~is_alone])))
        answers = pd.concat(parts).sort_index()
        if self._id not in rows:
            answers["item_id"] = answers.index
        return answers.set_axis(model_input.index)

    def _memory(self, rows: Any) -> dict[str, Any]:
        """The counts that the rows bring for their groups, or else the folder of nights."""
        if not self._reads_memory or MEMORY not in rows or rows[MEMORY].isna().all():
            return self._nights
        given = rows[rows[MEMORY].notna()]
        counts = dict(zip(given[self._group], given[MEMORY], strict=True))
        if not all(isinstance(each, dict) for each in counts.values()):
            raise scaleda.ScaledaError(
                f'`{MEMORY}` takes counts by topic, such as {{"sport": 12}}.'
            )
        return {"memory": counts}

    def _answers(self, rows: Any, options: dict[str, Any]) -> Any:
        """MLflow's server can write lists and nulls as JSON, but not pandas' arrays and NaN."""
        answers = self._model.assign(rows, **options).rows
        table = pa.Table.from_pandas(answers, preserve_index=False)
        lists = (field.name for field in table.schema if pa.types.is_list(field.type))
        blank = (n for n in answers.select_dtypes("float32") if table[n].null_count)
        answers = answers.astype(dict.fromkeys(blank, "Float32"))
        return answers.assign(**{name: table[name].to_pylist() for name in lists})


set_model(ServedModel())
