"""The methods that choose rows to label, and that find wrong labels."""

from typing import Any

from scaleda.estimators.base import Estimator
from scaleda.readers.in_memory import convert_like
from scaleda.tasks.calibration import Level


class LabelMethods(Estimator):
    """The counterparts of `scaleda label`."""

    def label_next(
        self,
        table: Any,
        count: int = 100,
        *,
        level: Level | None = None,
        group_labels: Any = None,
        item_labels: Any = None,
        **columns: Any,
    ) -> Any:
        """A table of the unlabelled rows most worth labelling, the best first.

        >>> batch = model.label_next(df, 50)  # fill in batch["label"], and then:
        >>> model.fit(df, text="request", id="id", group_labels=[batch])

        Args:
            table: The rows to choose from.
            count: How many to choose.
            level: "groups" or "items". By default it is the one that the model had labels for.
            group_labels: Labels that exist already, in the forms that `fit` takes.
            item_labels: The same for items.
            **columns: The columns whose names differ from training, and those to `keep`.
        """
        from scaleda.workflows.labels import label_next

        with self._labelled(table, columns, None, group_labels, item_labels) as data:
            return convert_like(table, label_next(self._model, *data, count, level).table)

    def label_check(
        self,
        table: Any,
        count: int = 100,
        *,
        level: Level | None = None,
        group_labels: Any = None,
        item_labels: Any = None,
        **columns: Any,
    ) -> Any:
        """A table of the labels most likely wrong, each with a likelier one, the worst first.

        The arguments are those of `label_next`.
        """
        from scaleda.workflows.labels import label_check

        with self._labelled(table, columns, None, group_labels, item_labels) as data:
            return convert_like(table, label_check(self._model, *data, count, level).table)
