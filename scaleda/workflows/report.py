"""The HTML report of a model on some data."""

from dataclasses import replace

from scaleda.artifact.saved_model import SavedModel
from scaleda.batching.source import DataSource
from scaleda.copies.search import Copies
from scaleda.dataset.label_files import LabelFiles
from scaleda.dataset.splits import EVERYTHING
from scaleda.dataset.stats import compute_stats
from scaleda.engine import Engine
from scaleda.errors import ScaledaError
from scaleda.readers.chunk import match_name
from scaleda.recipes.embed import data_source
from scaleda.report.contents import Contents, ReportOptions
from scaleda.report.page import MARK, page
from scaleda.report.sample import ReportSample
from scaleda.storage import home
from scaleda.storage.location import Location
from scaleda.tasks import TASKS
from scaleda.tasks.detection import resolve_task
from scaleda.workflows.inputs import InputSpec
from scaleda.workflows.models import LoadedModel

_SAMPLE_ROWS = 100_000


def write_report(
    loaded: LoadedModel, rows: InputSpec, file: Location, overwrite: bool, options: ReportOptions
) -> None:
    """Write the report of a model on some input. A file that is no report needs `overwrite`."""
    model = loaded.model
    if file.exists() and not (file.info().is_file and (overwrite or MARK in file.read()[:1000])):
        raise ScaledaError(f"{file} exists and is no report. Give another name, or --overwrite.")
    with _keeping(rows, options).labelled(model) as (dataset, files):
        stats = compute_stats(dataset, files, EVERYTHING)
        if task := model.manifest.stats.task:
            resolve_task(stats, task, TASKS)
        source = data_source(model, dataset, files, Engine())
        name = loaded.name if loaded.registered else Location.of(loaded.name).name
        file.write(_render(model, source, name, options).encode())


def default_title(rows: InputSpec) -> str:
    """A title that names the input, without the folders that it lies in."""
    first, *others = (path.rpartition("/")[2] for path in rows.shown)
    return f"Topics in {first}" + f" and {len(others)} more" * bool(others)


def render(model: SavedModel, source: DataSource, name: str) -> str:
    """The HTML of the report that a training leaves, on a sample of its own data."""
    options = ReportOptions(
        f"Topics of {name}", most_rows=_SAMPLE_ROWS, shows_rows=model.holds_rows
    )
    return _render(model, source, name, options)


def _render(model: SavedModel, source: DataSource, name: str, options: ReportOptions) -> str:
    marked = Copies.find(source.dataset, LabelFiles(), Engine()).marked()
    with home.scratch() as scratch:
        contents = Contents.read(model, replace(source, dataset=marked), options, scratch)
    sample = ReportSample.draw(model, source)
    return page(
        model, contents, sample if options.shows_rows else sample.without_rows(), options, name
    )


def _keeping(rows: InputSpec, options: ReportOptions) -> InputSpec:
    """The input with the columns that the report gives shares by among its kept ones."""
    wanted = [*options.by, *filter(None, [options.date_column])]
    if dataset := rows.dataset():
        kept = dataset.manifest.columns.keep
        if lacking := [name for name in wanted if not match_name(name, kept)]:
            raise ScaledaError(
                f"The dataset has no column {lacking[0]!r}. Shard it with --keep {lacking[0]}."
            )
    else:
        kept = tuple(dict.fromkeys([*wanted, *rows.columns.get("keep", ())]))
        rows = replace(rows, columns=rows.columns | {"keep": kept})
    if options.period and not kept:
        raise ScaledaError("Name the column of dates for --period, with --date-column.")
    return rows
