"""The HTML report of a model on some data."""

from scaleda.artifact.saved_model import SavedModel
from scaleda.batching.source import DataSource
from scaleda.dataset.stats import compute_stats
from scaleda.errors import ScaledaError
from scaleda.evaluation.scope import checked_scope, evaluation_scope
from scaleda.integrations.resources import Resources
from scaleda.report.page import MARK, page
from scaleda.report.sample import ReportSample
from scaleda.storage import home
from scaleda.storage.location import Location
from scaleda.tasks import TASKS
from scaleda.tasks.detection import resolve_task
from scaleda.workflows.embed import data_source
from scaleda.workflows.inputs import InputSpec
from scaleda.workflows.models import LoadedModel


def write_report(loaded: LoadedModel, rows: InputSpec, file: Location, overwrite: bool) -> None:
    """Write the report of a model on some input. A file that is no report needs `overwrite`."""
    model = loaded.model
    if file.exists() and not (file.info().is_file and (overwrite or MARK in file.read()[:1000])):
        raise ScaledaError(f"{file} exists and is no report. Give another name, or --overwrite.")
    with home.scratch() as scratch:
        dataset = rows.for_model(model, scratch, 1, labels=True)
        files = rows.label_files(dataset.manifest.columns)
        if task := model.manifest.stats.task:
            resolve_task(
                compute_stats(dataset, files, evaluation_scope(model, dataset)[1]), task, TASKS
            )
        source = data_source(model, dataset, files, Resources())
        file.write(render(model, source, loaded.name).encode())


def render(model: SavedModel, source: DataSource, title: str) -> str:
    """The HTML of a model's report, drawn from the groups that are fair to test it on."""
    scope, split = evaluation_scope(model, source.dataset)
    sample = ReportSample.draw(model, source, split)
    return page(model, sample, title, *checked_scope(model, scope, sample.counts.seen))
