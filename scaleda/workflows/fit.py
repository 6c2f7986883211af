"""Training a model on a dataset, in this process or on Ray. Commands and estimators share this."""

import logging
from dataclasses import dataclass, replace
from typing import Any, Self

import scaleda
from scaleda.artifact.manifest import ModelManifest
from scaleda.artifact.saved_model import SavedModel
from scaleda.dataset.dataset import Dataset
from scaleda.dataset.label_files import LabelFiles
from scaleda.dataset.splits import EVERYTHING, HOLDOUT, Split
from scaleda.dataset.stats import DatasetStats, compute_stats
from scaleda.encoders.pretrained.embedder import Embedder
from scaleda.errors import ScaledaError
from scaleda.inputs.base import InputKind
from scaleda.integrations.resources import Resources
from scaleda.models import model_class
from scaleda.readers.word_vectors import vector_width
from scaleda.records import fingerprint
from scaleda.storage.location import Location
from scaleda.tasks.detection import resolve_task
from scaleda.text import tokeniser
from scaleda.topics.describe import describe
from scaleda.topics.health import health_warnings, validation_warnings
from scaleda.topics.lineage import inherit_topic_ids
from scaleda.training.checkpoint import Checkpoint
from scaleda.training.distributed import Communicator
from scaleda.training.job import TrainingJob
from scaleda.training.loop import ProgressListener
from scaleda.training.tuning import LEAST_LABELS, Tuner, TuningResult
from scaleda.workflows.auto import AUTO, allowed_models, competing_models
from scaleda.workflows.candidates import CandidateBuilder
from scaleda.workflows.embed import embed
from scaleda.workflows.parallel import check_shared_storage
from scaleda.workflows.retrain import ParentModel
from scaleda.workflows.settings import Settings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PreparedFit:
    """A training whose candidates, vocabularies and embeddings are all ready."""

    tuner: Tuner
    given: dict[str, Any]
    embedder: Embedder | None
    parent: ParentModel | None

    @property
    def job(self) -> TrainingJob:
        """The job of the first candidate, which is trained if there is no tuning."""
        return self.tuner.candidates[0].job

    @classmethod
    def prepare(
        cls,
        model: str,
        dataset: Dataset,
        files: LabelFiles,
        given: dict[str, Any],
        resources: Resources,
        parent: ParentModel | None = None,
        resumed: TuningResult | None = None,
    ) -> Self:
        """Check the `given` settings against the data, and list the candidates for the others.

        An interrupted run passes what it had chosen as `resumed`, since defaults may change.
        """
        if model == AUTO and (earlier := resumed or (parent and parent.model.manifest)):
            model = earlier.model
        if parent and parent.model.manifest.model == model:
            given = parent.settings | given
        allowed = allowed_models(model, given)
        kind = model_class(allowed[0])
        asked = Settings.parse(kind, given)
        if files.items and not kind.LABELS_ARE_TOPICS:
            raise ScaledaError(f"{allowed[0]} does not learn from --item-labels.")
        split = Split(high=HOLDOUT.low) if asked.training.holdout else EVERYTHING
        stats = compute_stats(dataset, files, split, kind.LABELS_ARE_TOPICS)
        stats = resolve_task(
            stats, getattr(asked.model, "task", None), kind.TASKS, kind.ASKS_ABOUT_LABELS
        )
        if asked.tuning.metric == "macro_f1" and not stats.classes:
            raise ScaledaError("metric=macro_f1 needs labels that are classes or tags.")
        if parent:
            parent.check(model, dataset, stats)
        embedder, implied = _pretrained(asked, dataset.manifest.columns.kind, parent)
        if embedder:  # an embedded document is one item
            items = "text" if stats.words_are_items else stats.kind
            stats = stats.model_copy(update={"kind": items, "vector_length": embedder.length})
        inherited = parent.topics(stats, given.get("seed_words", ())) if parent else {}
        fixed = inherited | given | implied | (resumed.settings if resumed else {})
        choices, folds = _choices(competing_models(allowed, stats, given), stats, fixed, parent)
        check_shared_storage(resources, reads=dataset.folder)
        builder = CandidateBuilder(dataset, files, embed(dataset, embedder, resources))
        candidates = [builder.build(name, stats, each, fixed) for name, each in choices]
        if parent:
            candidates = [replace(each, job=parent.start(each.job)) for each in candidates]
        tuner = Tuner(candidates, asked.tuning.model_copy(update={"folds": folds}))
        return cls(tuner, given, embedder, parent)

    def run(
        self, resources: Resources, listener: ProgressListener, checkpoint: Location | None = None
    ) -> SavedModel:
        """Tune, train, calibrate and describe. Ray needs a `checkpoint` that its nodes share."""
        tuner = replace(self.tuner, checkpoint=checkpoint)
        if len(tuner.candidates) > 1:
            log.info("Comparing %d candidates by cross-validation.", len(tuner.candidates))
        if resources.on_ray:
            from scaleda.integrations.ray.train import train_on_ray

            check_shared_storage(resources, writes=checkpoint and checkpoint.parent)
            return self._finish(*train_on_ray(tuner, resources, listener), "cpu")
        device = resources.local_device()
        return self._finish(*tuner.run(Communicator(device), listener), device)

    def _finish(self, result: TuningResult, last: Checkpoint, device: str) -> SavedModel:
        winner = self.tuner.winner(result)
        job, data = winner.job, winner.job.source.dataset.manifest
        network = job.build_model().to(device).eval()
        if job.stats.task and job.settings.validation and not result.validation:
            network.load_state_dict(last.best or last.model)
            result = result.validated(network, job, self.tuner.settings)
        network.load_state_dict(last.model)
        manifest = ModelManifest(
            model=winner.model,
            scaleda=scaleda.__version__,
            settings=winner.settings,
            asked={key: value for key, value in winner.settings.items() if key in self.given},
            columns=data.columns,
            types=data.types,
            stats=job.stats,
            tokeniser=tokeniser.VERSION,
            dataset=data.fingerprint,
            dataset_content=data.content,
            trained_on=job.seen(last.state.refit),
            best_epoch=last.state.best_epoch,
            history=tuple(last.state.history),
            calibration=result.calibration,
            validation=result.validation,
            trials=result.trials,
            next_topic=_next_number(network.topics[network.named :]),
        )
        model = SavedModel(manifest, network, job.source.featuriser.vocabulary, self.embedder)
        model = describe(model, job.source, winner.settings["typical_items"])
        network.cpu().eval()  # which also lets go of what it has cached
        if parent := self.parent:
            model = inherit_topic_ids(model, parent.model, parent.name, parent.next_topic)
        for warning in [*health_warnings(model.topics), *validation_warnings(manifest)]:
            log.warning("%s", warning)
        return model


def _choices(
    models: list[str], stats: DatasetStats, given: dict[str, Any], parent: ParentModel | None
) -> tuple[list[tuple[str, dict[str, Any]]], int]:
    """Each candidate's model and settings, and the folds that compare or calibrate them, if any."""
    listed = [
        (name, each) for name in models for each in model_class(name).candidates(stats, given)
    ]
    if (
        given.get("metric") == "macro_f1"
        and stats.task == "multiclass"
        and "balance_classes" in model_class(models[0]).Settings.model_fields
    ):
        listed = [
            (name, each | {"balance_classes": on}) for name, each in listed for on in (True, False)
        ]
    distinct = {
        fingerprint(n, {k: each[k] for k in each.keys() - given}): (n, each) for n, each in listed
    }
    choices = list(distinct.values())
    if parent:  # its weights are of use only in the same form
        choices = parent.same_form(choices)
    first = Settings.resolve(model_class(choices[0][0]), stats, choices[0][1] | given)
    can_validate = stats.task and first.tuning.folds > 1 and given.get("validation") != 0
    if not (can_validate and first.tuning.tune and stats.groups_with_labels >= LEAST_LABELS):
        choices = choices[:1]
    is_needed = len(choices) > 1 or not first.training.validation
    return choices, first.tuning.folds if can_validate and is_needed else 0


def _next_number(discovered: tuple[str, ...]) -> int:
    return int(discovered[-1].removeprefix("t")) + 1 if discovered else 0


def _pretrained(
    settings: Settings, kind: InputKind, parent: ParentModel | None
) -> tuple[Embedder | None, dict[str, Any]]:
    """The embedder, if any, and the settings that follow from what is pretrained."""
    name = settings.pretrained.embedder or kind.default_embedder
    word_vectors = settings.pretrained.word_vectors
    if name and not kind.embedder_backend:
        raise ScaledaError(f"The items are {kind.noun} already, so they take no embedder.")
    if word_vectors and (name or kind.stores_vectors):
        raise ScaledaError("word_vectors are for texts that have no embedder.")
    if word_vectors and not hasattr(settings.model, "word_dimensions"):
        raise ScaledaError("This model counts words, so it has no use for word_vectors.")
    if parent and name != parent.model.manifest.settings["embedder"]:
        raise ScaledaError(f"A model from {parent.name} must keep its embedder.")
    if name:
        kept = parent.model.embedder if parent else None
        return kept or Embedder.fetch(name, str(kind.embedder_backend)), {"embedder": name}
    if word_vectors:
        return None, {"word_dimensions": vector_width(Location.of(word_vectors))}
    return None, {}
