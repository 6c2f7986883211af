"""Training on a table in memory, as an estimator's `fit` and `distill` do."""

from functools import partial
from typing import Any

from scaleda.artifact.compatibility import scoring_columns
from scaleda.artifact.saved_model import SavedModel
from scaleda.dataset.label_files import LabelFiles
from scaleda.engine import Engine
from scaleda.inputs.columns import Columns
from scaleda.models import AUTO
from scaleda.readers.in_memory import column_names
from scaleda.recipes.label_kinds import with_tags
from scaleda.recipes.parent import ParentModel
from scaleda.recipes.plan import allowed_models, make_plan
from scaleda.recipes.recipe import train_model
from scaleda.recipes.settings import read_seed_words
from scaleda.recipes.student import check_teacher, plan_student
from scaleda.recipes.taxonomy import read_taxonomy
from scaleda.workflows.shard import shard_table


def fit_table(
    model: str,
    table: Any,
    columns: Columns,
    label_files: tuple[Any, Any],
    given: dict[str, Any],
    engine: Engine,
    parent: tuple[SavedModel, str] | None,
) -> SavedModel:
    """A model with the `given` settings. `label_files` are of groups and of items."""
    settings = read_taxonomy(read_seed_words(given))
    allowed_models(model, settings)
    with engine.scratch() as scratch, engine.session():
        dataset = shard_table(table, columns, scratch / "rows")
        if model == AUTO and not parent:
            dataset = with_tags(
                dataset, settings, partial(shard_table, table, out=scratch / "tags")
            )
        files = LabelFiles.read(*label_files, dataset.manifest.columns).beside([table])
        plan = make_plan(model, dataset, files, settings, engine, parent and ParentModel(*parent))
        return train_model(plan, engine, lambda progress: None)


def distill_table(
    teacher: SavedModel,
    name: str,
    table: Any,
    columns: dict[str, Any],
    given: dict[str, Any],
    engine: Engine,
) -> SavedModel:
    """A student of the `teacher`, which is called `name` in messages."""
    check_teacher(teacher, name)
    named = scoring_columns(teacher, columns, column_names(table))
    with engine.scratch() as scratch:
        dataset = shard_table(table, named, scratch, teacher.raw_vector_length)
        return train_model(
            plan_student(teacher, name, dataset, given, engine), engine, lambda progress: None
        )
