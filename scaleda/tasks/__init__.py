"""What a model predicts for a group: a class, a set of tags or a number. Any model can use them."""

from scaleda.dataset.stats import DatasetStats, TaskName
from scaleda.tasks.base import Task
from scaleda.tasks.classes import Classes
from scaleda.tasks.numbers import Numbers
from scaleda.tasks.tags import Tags

TASKS: dict[TaskName, type[Task]] = {
    "multiclass": Classes,
    "multilabel": Tags,
    "regression": Numbers,
}


def build_task(stats: DatasetStats) -> Task:
    """The task of a dataset. Data without labels has the task of classes, and none of them."""
    return TASKS[stats.task or "multiclass"](stats.classes, stats.parents)
