"""The HTML report of a model on some data."""

from scaleda.data import home
from scaleda.data.source import Source
from scaleda.data.storage import Location
from scaleda.data.survey import survey
from scaleda.data.tasks import TASKS, with_task
from scaleda.engines.resources import Resources
from scaleda.errors import ScaledaError
from scaleda.pipeline.embed import source_for
from scaleda.pipeline.evaluate import scope_of
from scaleda.pipeline.inputs import Input
from scaleda.pipeline.models import Opened
from scaleda.report.page import MARK, page
from scaleda.report.sample import Sample
from scaleda.scoring.saved import SavedModel


def write_report(opened: Opened, rows: Input, file: Location, overwrite: bool) -> None:
    """An earlier report is replaced; any other file only if asked."""
    model = opened.model
    if file.exists() and not (file.info().is_file and (overwrite or MARK in file.read()[:1000])):
        raise ScaledaError(f"{file} exists and is no report. Give another name, or --overwrite.")
    with home.scratch() as scratch:
        dataset = rows.for_model(model, scratch, 1, labels=True)
        files = rows.label_files(dataset.manifest.columns)
        if task := model.manifest.shape.task:
            with_task(survey(dataset, files, scope_of(model, dataset)[1]), task, TASKS)
        source = source_for(model, dataset, files, Resources())
        file.write(render(model, source, opened.name).encode())


def render(model: SavedModel, source: Source, title: str) -> str:
    scope, part = scope_of(model, source.dataset)
    return page(model, Sample.draw(model, source, part), title, scope)
