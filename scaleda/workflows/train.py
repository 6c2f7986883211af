"""The whole of `scaleda train`: shard if need be, fit, track, save and register."""

import json
import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from scaleda.artifact.manifest import ModelManifest
from scaleda.artifact.saved_model import SavedModel
from scaleda.dataset.dataset import Dataset
from scaleda.engine import Engine
from scaleda.errors import ScaledaError
from scaleda.inputs.columns import Columns
from scaleda.models import AUTO
from scaleda.recipes.embed import data_source
from scaleda.recipes.label_kinds import with_tags
from scaleda.recipes.parent import ParentModel
from scaleda.recipes.plan import Plan, allowed_models, make_plan
from scaleda.recipes.recipe import train_model
from scaleda.recipes.settings import read_seed_words
from scaleda.recipes.student import plan_student
from scaleda.recipes.taxonomy import read_taxonomy
from scaleda.records import fingerprint
from scaleda.storage import home
from scaleda.storage.location import Location
from scaleda.storage.output import OutputFolder
from scaleda.training.job import Progress
from scaleda.training.loop import ProgressListener
from scaleda.training.tuning import RESULT_FILE, TuningResult
from scaleda.workflows.inputs import InputSpec
from scaleda.workflows.models import LoadedModel, check_name
from scaleda.workflows.named_files import digests_of_named_files
from scaleda.workflows.repeats import Origin, restore
from scaleda.workflows.report import render

if TYPE_CHECKING:
    from scaleda.integrations.mlflow.runs import Run
    from scaleda.integrations.mlflow.versions import Version

log = logging.getLogger(__name__)
_CHECKPOINT = "checkpoint.safetensors"


@dataclass(frozen=True)
class TrainResult:
    """A trained model, and where it was saved and registered."""

    model: SavedModel
    folder: Location | None  # None if the model lives in the registry alone
    version: "Version | None"
    is_repeat: bool = False  # an earlier run of the same request registered that version


@dataclass(frozen=True)
class TrainRequest:
    """The arguments of `scaleda train` and `scaleda distill`."""

    model: str
    input: InputSpec
    settings: dict[str, Any]
    engine: Engine
    out: str | None = None
    register: str | None = None
    track: bool = True
    overwrite: bool = False
    parent: LoadedModel | None = None
    teacher: LoadedModel | None = None  # for `scaleda distill`


def train(request: TrainRequest, listener: ProgressListener) -> TrainResult:
    """Train, save and register a model, or resume where the same request was interrupted."""
    given = request.input.read_side_file(partial(read_taxonomy, read_seed_words(request.settings)))
    settings = {"holdout": bool(request.register)} | given
    _check(request, settings)
    key, recipe = _fingerprints(request, settings)
    work = home.home() / f"checkpoints/{fingerprint(key, request.out, request.register)}"
    folder = work / "model" if request.register else home.home() / f"models/{key}"
    folder, version = home.output_location(request.out) if request.out else folder, None
    origin, out = Origin(recipe, request.teacher or request.parent), folder if request.out else None
    is_new_try = request.register and not (request.overwrite or work.listing())
    if is_new_try and (earlier := origin.version_in(str(request.register))):
        model = restore(earlier, out, key, "encoder" in _with_inherited(request, settings))
        return TrainResult(model, out, earlier, is_repeat=True)
    with (
        OutputFolder.claim(folder, ModelManifest, key, request.overwrite) as output,
        request.engine.session(),
    ):
        if output.is_published:
            log.info("%s already holds this model.", folder)
        plan = None if output.is_published else _plan(request, settings, work)
        with _tracked(request, work, is_wanted=bool(plan or request.register)) as run:
            if plan:
                trained = _fit(request, plan, run, work, listener)
                trained.with_facts(input=request.input.origin).save(output)
            model = SavedModel.load(folder, trust_code=True)
            with _reporting(request, run, plan, model):
                if run and request.register:
                    version = _register(model, request.register, run, folder, origin.tags)
    work.delete_folder()
    return TrainResult(model, folder if request.out or not version else None, version)


def _fingerprints(request: TrainRequest, settings: dict[str, Any]) -> tuple[str, str]:
    """Hashes of all that decides the model: with its parent or teacher, and without."""
    source = request.teacher or request.parent
    role = ["teacher"] if request.teacher else []
    learned_from = [*role, source.model.fingerprint, source.model.topics] if source else []
    asked = request.model, request.input.fingerprint(), settings
    files = digests_of_named_files(_with_inherited(request, settings))
    return fingerprint(*asked, *learned_from, *files), fingerprint(
        *asked, role, bool(source), *files
    )


def _with_inherited(request: TrainRequest, settings: dict[str, Any]) -> dict[str, Any]:
    return (request.parent.model.manifest.asked if request.parent else {}) | settings


@contextmanager
def _reporting(
    request: TrainRequest, run: "Run | None", plan: Plan | None, model: SavedModel
) -> Iterator[None]:
    """Make a new model's report in a thread during the block, and then attach it to the run."""
    if not (run and plan):
        yield
        return
    own = plan.tuner.job.source
    source = data_source(model, own.dataset.whole, own.label_files, request.engine)
    with ThreadPoolExecutor(1) as pool:
        report = pool.submit(render, model, source, request.register or request.model)
        try:
            yield
        finally:
            try:
                run.attach("report.html", report.result())
            except Exception as error:  # whatever the cause, a finished model must not be lost
                log.warning("The run has no report, since making it failed: %r", error)


def _check(request: TrainRequest, settings: dict[str, Any]) -> None:
    allowed_models(request.model, settings)
    if request.register:
        check_name(request.register)
    if request.register and not request.track:
        raise ScaledaError("--register needs tracking. Leave out --no-track.")
    _ = request.engine.device  # a missing GPU fails before any input is read


def _plan(request: TrainRequest, settings: dict[str, Any], work: Location) -> Plan:
    try:
        if teacher := request.teacher:
            dataset = request.input.for_model(teacher.model, work / "dataset", 0, labels=True)
            return plan_student(teacher.model, teacher.name, dataset, settings, request.engine)
        dataset = request.input.for_training(work / "dataset")
        if request.model == AUTO and not request.parent:
            again = None if request.input.dataset() else partial(_shard_again, request.input, work)
            dataset = with_tags(dataset, settings, again)
        files = request.input.label_files(dataset.manifest.columns)
        choices = settings, request.engine, _parent(request), _resumed(request, work)
        return make_plan(request.model, dataset, files, *choices)
    except ScaledaError:
        if not any(name.endswith(_CHECKPOINT) for name in work.listing()):
            work.delete_folder()
        raise


def _shard_again(rows: InputSpec, work: Location, columns: Columns) -> Dataset:
    return replace(rows, columns=columns.given).for_training(work / "dataset-of-tags")


def _resumed(request: TrainRequest, work: Location) -> TuningResult | None:
    """What an interrupted run had chosen. One with a checkpoint of version 1 kept its settings."""
    if (work / RESULT_FILE).exists():
        return TuningResult.model_validate_json((work / RESULT_FILE).read())
    if (work / _CHECKPOINT).exists() and (record := work / "settings.json").exists():
        return TuningResult(model=request.model, settings={"folds": 0} | json.loads(record.read()))
    return None


def _parent(request: TrainRequest) -> ParentModel | None:
    if not request.parent:
        return None
    registered = request.parent.registered
    names = {name for name in (request.register, registered and registered.name) if name}
    if not names:
        return ParentModel(request.parent.model, request.parent.name)
    from scaleda.integrations.mlflow.topic_tags import next_topic

    return ParentModel(request.parent.model, request.parent.name, max(map(next_topic, names)))


def _fit(
    request: TrainRequest,
    plan: Plan,
    run: "Run | None",
    work: Location,
    listener: ProgressListener,
) -> SavedModel:
    def report_progress(progress: Progress) -> None:
        listener(progress)
        if run and progress.metrics:
            prefix = "finetune_" if progress.finetune else "refit_" if progress.refit else ""
            run.log({prefix + name: v for name, v in progress.metrics.items()}, progress.step)

    checkpoint = work / _CHECKPOINT
    if checkpoint.exists():
        log.info("Resuming from %s.", checkpoint)
    if not run:
        return train_model(plan, request.engine, report_progress, checkpoint)
    from scaleda.workflows.register import log_outcome

    first, *others = ({"model": c.model} | c.settings for c in plan.tuner.candidates)
    shared = {key: v for key, v in first.items() if all(other.get(key) == v for other in others)}
    origins = {"from": request.parent, "teacher": request.teacher}
    facts = {key: origin.name for key, origin in origins.items() if origin}
    data = plan.tuner.job.source.dataset.manifest
    run.describe(facts | shared, "training", " ".join(request.input.shown), data.fingerprint)
    model = train_model(plan, request.engine, report_progress, checkpoint)
    log_outcome(run, model.manifest)
    return model


@contextmanager
def _tracked(request: TrainRequest, work: Location, is_wanted: bool) -> Iterator["Run | None"]:
    """Only a run that must register its model needs MLflow to answer."""
    run = None
    if request.track and is_wanted:
        from scaleda.integrations.mlflow.runs import Run

        try:
            run = Run(request.register or request.model, work / "mlflow-run")
        except ScaledaError as error:
            if request.register:
                raise
            log.warning("Training goes on untracked. %s", error)
    with run or nullcontext():
        yield run


def _register(
    model: SavedModel, name: str, run: "Run", folder: Location, origin: dict[str, str]
) -> "Version":
    from scaleda.workflows.register import add_version

    try:
        return add_version(model, name, run, origin)
    except ScaledaError as error:
        raise ScaledaError(
            f"The model is safe at {folder}, but was not registered. Run the same command "
            f"again to register it, without training. {error}"
        ) from None
