"""The methods that measure a model, and that show it in a notebook."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from scaleda.errors import ScaledaError, in_python_terms
from scaleda.estimators.base import Estimator
from scaleda.evaluation.answers import Answers
from scaleda.evaluation.dimensions import Period
from scaleda.tasks.calibration import Level
from scaleda.workflows.calibrate import calibrate
from scaleda.workflows.evaluate import evaluate, judged

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

    from scaleda.report.notebook import Report


class AnalysisMethods(Estimator):
    """The counterparts of `scaleda evaluate`, `calibrate`, `shares` and `report`, and plots."""

    @in_python_terms()
    def evaluate(
        self,
        table: Any,
        y: Any = None,
        *,
        group_labels: Any = None,
        item_labels: Any = None,
        precision: float | None = None,
        seen: bool = False,
        **columns: Any,
    ) -> dict[str, Any]:
        """The figures of `scaleda evaluate --json`. Labels are given as for `fit`.

        With a `precision`, each level also says what `passed`. Rows that the model trained on are
        left out, unless `seen` is true.
        """
        with self._labelled(table, columns, y, group_labels, item_labels) as data:
            return evaluate(self._model, *data, self._scoring_engine, precision, seen)

    @in_python_terms()
    def calibrate(
        self,
        table: Any,
        y: Any = None,
        *,
        group_labels: Any = None,
        item_labels: Any = None,
        **columns: Any,
    ) -> Self:
        """A new model with the same answers, whose confidence is fitted on these labelled rows.

        They should be a random sample of what it will score. Labels are given as for `fit`.
        """
        with self._labelled(table, columns, y, group_labels, item_labels) as data:
            return self._with(calibrate(self._model, *data, self._scoring_engine))

    @in_python_terms()
    def shares(
        self,
        table: Any,
        by: str | Sequence[str] = (),
        *,
        period: Period | None = None,
        date_column: str | None = None,
        **columns: Any,
    ) -> "pd.DataFrame":
        """Each topic's share of the rows with its 95% interval, as `scaleda shares` gives it.

        >>> model.shares(df, by="party", period="month", date_column="sent")

        Args:
            table: The rows to score.
            by: The columns whose values are compared.
            period: "day", "week" or "month".
            date_column: The column of dates, which a `period` needs.
            **columns: The columns whose names differ from training.
        """
        from scaleda.workflows.shares import shares

        by = [by] if isinstance(by, str) else list(by)
        keep = list(dict.fromkeys([*by, date_column] if date_column else by))
        names = {topic.topic: topic.name for topic in self._model.topics}
        scores = self.assign(table, keep=keep, **columns)
        return shares(
            scores,
            by,
            period=period,
            date_column=date_column,
            date_format=columns.get("date_format"),
            names=names,
        )

    @in_python_terms()
    def report(
        self,
        table: Any,
        y: Any = None,
        *,
        by: str | Sequence[str] = (),
        period: Period | None = None,
        date_column: str | None = None,
        title: str = "Topics",
        **columns: Any,
    ) -> "Report":
        """The page of `scaleda report`. A notebook displays it, and `save(path)` writes it.

        Args:
            table: The rows to describe. If they have labels, the model is tested on those too.
            y: Their labels, if `table` has no column for them.
            by: The columns to give the topics' shares by.
            period: "day", "week" or "month".
            date_column: The column of dates, which a `period` needs.
            title: The page's heading.
            **columns: The columns whose names differ from training.
        """
        from scaleda.report.notebook import Report
        from scaleda.report.options import ReportOptions
        from scaleda.workflows.report import render_rows

        by = [by] if isinstance(by, str) else list(by)
        options = ReportOptions(title, by, period, date_column, columns.get("date_format"))
        with self._labelled(table, {"keep": options.columns} | columns, y) as data:
            return Report(render_rows(self._model, *data, type(self).__name__, options))

    def plot_shares(
        self,
        table: Any,
        by: str | None = None,
        *,
        period: Period | None = None,
        date_column: str | None = None,
        top: int = 10,
        ax: "Axes | None" = None,
        **columns: Any,
    ) -> "Axes":
        """Draw the `shares` of the `top` topics: as bars, or as lines if there is a `period`."""
        from scaleda.report import plots

        if by and period:
            raise ScaledaError("A plot takes either `by` or `period`.")
        found = self.shares(table, by or (), period=period, date_column=date_column, **columns)
        return (plots.shares_over_time if period else plots.shares)(found, top, ax)

    def plot_confusion(
        self,
        table: Any,
        y: Any = None,
        *,
        level: Level | None = None,
        ax: "Axes | None" = None,
        **columns: Any,
    ) -> "Axes":
        """Draw the confusion matrix on labelled rows, for the 25 classes that are most confused.

        `level` is "groups" or "items"; by default the first that has labels. Rows that the model
        trained on are left out.
        """
        from scaleda.report import plots

        if self._model.manifest.stats.task == "multilabel":
            raise ScaledaError("A confusion matrix needs one class for each row, not tags.")
        return plots.confusion(self._judged(table, y, level, columns), ax)

    def plot_precision(
        self,
        table: Any,
        y: Any = None,
        *,
        level: Level | None = None,
        ax: "Axes | None" = None,
        **columns: Any,
    ) -> "Axes":
        """Draw the precision of the surest answers against their share of all answers.

        The arguments are those of `plot_confusion`.
        """
        from scaleda.report import plots

        return plots.precision(self._judged(table, y, level, columns), ax)

    @in_python_terms()
    def _judged(
        self, table: Any, y: Any, level: Level | None, columns: dict[str, Any]
    ) -> list[Answers]:
        with self._labelled(table, columns, y) as data:
            return judged(self._model, *data, self._scoring_engine, level)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        bundle: dict[str, str] = super()._repr_mimebundle_(**options)
        return bundle | {"text/html": self._repr_html_()} if "text/html" in bundle else bundle

    @property
    def _repr_html_(self) -> Callable[[], str]:
        """Once it is trained, its figures and largest topics in place of its parameters."""
        from scaleda.report.notebook import summary

        diagram: Callable[[], str] = super()._repr_html_
        return partial(summary, self._saved, repr(self)) if self._saved else diagram
