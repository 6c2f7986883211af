"""The HTML report of a model on some data."""

import logging
from dataclasses import replace
from itertools import chain

from scaleda.artifact.saved_model import SavedModel
from scaleda.batching.source import DataSource
from scaleda.copies.search import Copies
from scaleda.dataset.dataset import Dataset
from scaleda.dataset.label_files import LabelFiles
from scaleda.dataset.splits import EVERYTHING
from scaleda.dataset.stats import compute_stats
from scaleda.engine import Engine
from scaleda.errors import ScaledaError, examples
from scaleda.evaluation.breakdown import NIGHT
from scaleda.inference.manifest import ScoresManifest
from scaleda.nightly.nights import night_of
from scaleda.readers.chunk import match_name
from scaleda.recipes.embed import data_source
from scaleda.report.contents import Contents
from scaleda.report.news import News
from scaleda.report.options import ReportOptions
from scaleda.report.page import MARK, page
from scaleda.report.sample import ReportSample
from scaleda.storage import home
from scaleda.storage.location import Location
from scaleda.tasks import TASKS
from scaleda.tasks.detection import resolve_task
from scaleda.workflows.catalog import PREFIX
from scaleda.workflows.emerging import emerging_if_any
from scaleda.workflows.inputs import InputSpec
from scaleda.workflows.models import LoadedModel, open_model
from scaleda.workflows.scored_topics import ScoredTopics, read_scores

log = logging.getLogger(__name__)
_SAMPLE_ROWS = 100_000


def write_report(
    loaded: LoadedModel, rows: InputSpec, file: Location, overwrite: bool, options: ReportOptions
) -> None:
    """Write the report of a model on some input. A file that is no report needs `overwrite`."""
    _check_replaceable(file, overwrite)
    with _keeping(rows, options).labelled(loaded.model) as data:
        file.write(render_rows(loaded.model, *data, _name(loaded), options).encode())


def render_rows(
    model: SavedModel, dataset: Dataset, files: LabelFiles, name: str, options: ReportOptions
) -> str:
    """The HTML of the report of a model, which is called `name`, on a dataset."""
    stats = compute_stats(dataset, files, EVERYTHING)
    if task := model.manifest.stats.task:
        resolve_task(stats, task, TASKS)
    is_new = dataset.manifest.content != model.manifest.dataset_content
    found = emerging_if_any(model, dataset) if is_new else None
    news = None if found is None else [News(subject) for subject in found]
    return _render(model, data_source(model, dataset, files, Engine()), name, options, news)


def is_scores(path: str) -> bool:
    """Whether a path is a folder of scores or of nights, and not rows or a model."""
    if path.startswith((PREFIX, "models:")):
        return False
    folder = Location.of(home.input_path(path))
    nights = (folder / name for name in folder.listing(recursive=False) if night_of(name))
    return any(map(ScoresManifest.is_at, chain([folder], nights)))


def write_nights_report(
    path: str,
    reference: str | None,
    trust_code: bool,
    file: Location,
    overwrite: bool,
    options: ReportOptions,
) -> None:
    """Write the report of some scores, in a model's topics: by default the last that scored."""
    _check_replaceable(file, overwrite)
    folders, parts = read_scores(path)
    last, manifest = folders[-1]
    loaded = open_model(reference or last.lend_access(manifest.model), trust_code)
    model, scored = loaded.model, ScoredTopics.of_folders(folders)
    numbers = scored.numbers_in(model)
    chosen = [(part, own) for part, own in zip(parts, numbers, strict=True) if own]
    if not chosen:
        raise ScaledaError(f"{loaded.name} does not have the topics of these scores.")
    if others := [part.name for part, own in zip(parts, numbers, strict=True) if not own]:
        log.warning(
            "The report leaves out %s, whose topics %s lacks.", examples(others), loaded.name
        )
    if len(chosen) > 1 and not (options.period or options.date_column):
        options = replace(options, date_column=NIGHT)
    contents = Contents.count(chosen, options, model.manifest.columns)
    news = News.of_nights({night_of(folder.name): m.emerging for folder, m in folders})
    file.write(
        page(
            model, contents, None, replace(options, shows_rows=False), _name(loaded), news
        ).encode()
    )


def _check_replaceable(file: Location, overwrite: bool) -> None:
    if file.exists() and not (file.info().is_file and (overwrite or MARK in file.read()[:1000])):
        raise ScaledaError(f"{file} exists and is no report. Give another name, or --overwrite.")


def _name(loaded: LoadedModel) -> str:
    return loaded.name if loaded.registered else Location.of(loaded.name).name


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


def _render(
    model: SavedModel,
    source: DataSource,
    name: str,
    options: ReportOptions,
    news: list[News] | None = None,
) -> str:
    marked = Copies.find(source.dataset, LabelFiles(), Engine()).marked()
    with home.scratch() as scratch:
        contents = Contents.read(model, replace(source, dataset=marked), options, scratch)
    sample = ReportSample.draw(model, source)
    return page(
        model,
        contents,
        sample if options.shows_rows else sample.without_rows(),
        options,
        name,
        news,
    )


def _keeping(rows: InputSpec, options: ReportOptions) -> InputSpec:
    """The input with the columns that the report gives shares by among its kept ones."""
    wanted = options.columns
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
