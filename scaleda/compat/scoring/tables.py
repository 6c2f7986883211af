from typing import Any

from scaleda.inference.predictor import Predictor
from scaleda.inference.tables import Scores

one_row_per_input = Scores.one_row_per_input


def score_table(model: Any, table: Any, columns: dict[str, Any], options: Any) -> Scores:
    return Predictor(model, options).predict(table, columns)
