"""The methods that choose rows to label, and that find wrong labels."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from scaleda.dataset.dataset import Dataset
from scaleda.dataset.label_files import LabelFiles
from scaleda.engine import Engine
from scaleda.errors import in_python_terms
from scaleda.estimators.arguments import training_table
from scaleda.estimators.base import Estimator
from scaleda.inference.export import check_output
from scaleda.readers.in_memory import convert_like
from scaleda.storage.location import Location
from scaleda.tasks.calibration import Level
from scaleda.workflows.shard import shard_table


class LabelMethods(Estimator):
    """The counterparts of `scaleda label`."""

    @in_python_terms()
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

    @in_python_terms()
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

    @in_python_terms()
    def label_llm(
        self,
        table: Any,
        count: int = 100,
        *,
        endpoint: str,
        llm: str,
        taxonomy: Any = None,
        out: str | os.PathLike[str] | None = None,
        level: Level | None = None,
        parallel: int = 8,
        **columns: Any,
    ) -> Any:
        """A worksheet of rows that a language model has labelled. Their texts go to the server.

        A trained model chooses the rows as `label_next` does, and an untrained one varied rows.

        >>> model = LogisticLDA(taxonomy="topics.csv")
        >>> sheet = model.label_llm(df, 500, endpoint=url, llm="a-model", text="request", id="id")
        >>> model.fit(df, text="request", id="id", group_labels=[sheet])

        Args:
            table: The rows to choose from.
            count: How many to label.
            endpoint: An OpenAI-compatible server, as for `name_topics`.
            llm: The name of the language model on that server.
            taxonomy: The topics to choose from. By default they are the estimator's own.
            out: A .csv or .xlsx file, in which answers are saved as they come, and which resumes.
            level: "groups" or "items".
            parallel: How many requests are open at a time.
            **columns: The columns, as for `fit`.
        """
        from scaleda.workflows.llm_labels import LabellingJob, make_labeller

        topics = self._settings.get("taxonomy") if taxonomy is None else taxonomy
        labeller = make_labeller(topics, endpoint, llm)
        with (self._labelled if self._saved else _as_dataset)(table, columns) as data:
            job = LabellingJob.plan(labeller, self._saved, data, count, level)
        if out:
            check_output(file := Location.of(out), overwrite=True)
            job = job.kept_in(file, overwrite=False)
        return convert_like(table, job.run(parallel).table)


@contextmanager
def _as_dataset(table: Any, columns: dict[str, Any]) -> Iterator[tuple[Dataset, LabelFiles]]:
    with Engine().scratch() as scratch:
        yield shard_table(*training_table(table, None, columns, None), scratch), LabelFiles()
