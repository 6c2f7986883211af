"""The whole of `scaleda train`: shard if need be, fit, track, save and register."""

import json
import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from scaleda.artifact.manifest import ModelManifest
from scaleda.artifact.saved_model import SavedModel
from scaleda.errors import ScaledaError
from scaleda.integrations.resources import Resources
from scaleda.models import model_class
from scaleda.records import fingerprint
from scaleda.storage import home
from scaleda.storage.location import Location
from scaleda.storage.output import OutputFolder
from scaleda.training.job import Progress
from scaleda.training.loop import ProgressListener
from scaleda.workflows.fit import PreparedFit
from scaleda.workflows.inputs import InputSpec
from scaleda.workflows.models import LoadedModel
from scaleda.workflows.parallel import shared_cluster
from scaleda.workflows.report import render
from scaleda.workflows.retrain import ParentModel
from scaleda.workflows.settings import Settings, read_seed_words

if TYPE_CHECKING:
    from scaleda.integrations.mlflow.runs import Run
    from scaleda.integrations.mlflow.versions import Version

log = logging.getLogger(__name__)
_CHECKPOINT = "checkpoint.safetensors"


@dataclass(frozen=True)
class Trained:
    model: SavedModel
    folder: Location | None  # None if the model lives in the registry alone
    version: "Version | None"


@dataclass(frozen=True)
class Training:
    model: str
    input: InputSpec
    settings: dict[str, Any]
    resources: Resources
    out: str | None = None
    register: str | None = None
    track: bool = True
    overwrite: bool = False
    parent: LoadedModel | None = None

    def run(self, listener: ProgressListener) -> Trained:
        """Run, or resume where the same request was interrupted."""
        settings = {"holdout": bool(self.register)} | read_seed_words(self.settings)
        self._check(settings)
        origin = [self.parent.model.fingerprint, self.parent.model.topics] if self.parent else []
        content = self.input.fingerprint()
        request = fingerprint(self.model, content, settings, *origin)
        work = home.home() / f"checkpoints/{fingerprint(request, self.out, self.register)}"
        folder = work / "model" if self.register else home.home() / f"models/{request}"
        folder = home.output_location(self.out) if self.out else folder
        output = OutputFolder.claim(folder, ModelManifest, request, self.overwrite)
        if output.is_published:
            log.info("%s already holds this model.", folder)

        version = None
        with ExitStack() as stack:
            stack.enter_context(shared_cluster(self.resources))
            fit = None if output.is_published else self._prepare(settings, work)
            run = stack.enter_context(self._tracked(work, is_wanted=bool(fit or self.register)))
            if fit:
                self._fit(fit, run, work, listener).save(output)
            model = SavedModel.load(folder, trust_code=True)
            if run and fit:
                run.attach(
                    "report.html", render(model, fit.job.source, self.register or self.model)
                )
            if run and self.register:
                version = self._register(model, self.register, run, folder)
        work.delete_folder()
        return Trained(model, folder if self.out or not version else None, version)

    def _check(self, settings: dict[str, Any]) -> None:
        Settings.parse(model_class(self.model), settings)
        if self.register and (set(self.register) & set("/:@'\"") or not self.track):
            raise ScaledaError("--register needs tracking, and a name without / : @ or quotes.")
        if not self.resources.on_ray:
            self.resources.local_device()

    def _prepare(self, settings: dict[str, Any], work: Location) -> PreparedFit:
        record, is_resumed = work / "settings.json", (work / _CHECKPOINT).exists()
        try:
            dataset = self.input.for_training(work / "dataset")
            files = self.input.label_files(dataset.manifest.columns)
            settled = json.loads(record.read()) if is_resumed and record.exists() else None
            choices = settings, self.resources, self._parent(), settled
            fit = PreparedFit.prepare(self.model, dataset, files, *choices)
        except ScaledaError:
            if not is_resumed:
                work.delete_folder()
            raise
        record.write(json.dumps(fit.settings.flat()).encode())
        return fit

    def _parent(self) -> ParentModel | None:
        if not self.parent:
            return None
        registered = self.parent.registered
        names = {name for name in (self.register, registered and registered.name) if name}
        if not names:
            return ParentModel(self.parent.model, self.parent.name)
        from scaleda.integrations.mlflow.aliases import next_topic

        return ParentModel(self.parent.model, self.parent.name, max(map(next_topic, names)))

    def _fit(
        self, fit: PreparedFit, run: "Run | None", work: Location, listener: ProgressListener
    ) -> SavedModel:
        def hear(progress: Progress) -> None:
            listener(progress)
            if run and progress.metrics:
                prefix = "refit_" if progress.refit else ""
                run.log({prefix + name: v for name, v in progress.metrics.items()}, progress.step)

        checkpoint = work / _CHECKPOINT
        if checkpoint.exists():
            log.info("Resuming from %s.", checkpoint)
        if run:
            data = fit.job.source.dataset.manifest
            facts = {"model": self.model} | ({"from": self.parent.name} if self.parent else {})
            source = " ".join(self.input.shown)
            run.describe(facts | fit.settings.flat(), "training", source, data.fingerprint)
        return fit.run(self.resources, hear, checkpoint)

    @contextmanager
    def _tracked(self, work: Location, is_wanted: bool) -> Iterator["Run | None"]:
        """Only a run that must register its model needs MLflow to answer."""
        run = None
        if self.track and is_wanted:
            from scaleda.integrations.mlflow.runs import Run

            try:
                run = Run(self.register or self.model, work / "mlflow-run")
            except ScaledaError as error:
                if self.register:
                    raise
                log.warning("Training goes on untracked. %s", error)
        status = "FAILED"
        try:
            yield run
            status = "FINISHED"
        finally:
            if run:
                run.end(status)

    def _register(self, model: SavedModel, name: str, run: "Run", folder: Location) -> "Version":
        from scaleda.integrations.mlflow.aliases import record_champion
        from scaleda.integrations.mlflow.versions import register

        try:
            version = register(model, name, run.id)
            record_champion(name)
        except ScaledaError as error:
            raise ScaledaError(
                f"The model is safe at {folder}, but was not registered. Run the same command "
                f"again to register it, without training. {error}"
            ) from None
        return version
