"""Training a model on a dataset, in this process or on Ray. Commands and estimators share this."""

import logging
from dataclasses import dataclass, replace
from typing import Any, Self

import scaleda
from scaleda.artifact.manifest import ModelManifest
from scaleda.artifact.saved_model import SavedModel
from scaleda.batching.featuriser import Featuriser
from scaleda.batching.source import DataSource
from scaleda.dataset.dataset import Dataset
from scaleda.dataset.label_files import LabelFiles
from scaleda.dataset.splits import EVERYTHING, HOLDOUT, Split
from scaleda.dataset.stats import compute_stats
from scaleda.dataset.word_counts import build_vocabulary
from scaleda.encoders.pretrained.embedder import Embedder
from scaleda.errors import ScaledaError
from scaleda.inputs.base import InputKind
from scaleda.integrations.resources import Resources
from scaleda.models import model_class
from scaleda.readers.word_vectors import read_word_vectors, vector_width
from scaleda.storage.location import Location
from scaleda.tasks import build_task
from scaleda.tasks.detection import resolve_task
from scaleda.text import tokeniser
from scaleda.text.vocabulary import Vocabulary
from scaleda.topics.describe import describe
from scaleda.topics.health import health_warnings
from scaleda.topics.lineage import inherit_topic_ids
from scaleda.training.calibrate import calibrate
from scaleda.training.checkpoint import Checkpoint
from scaleda.training.distributed import Communicator
from scaleda.training.job import TrainingJob
from scaleda.training.loop import ProgressListener, Trainer
from scaleda.workflows.embed import embed
from scaleda.workflows.parallel import check_shared_storage
from scaleda.workflows.retrain import ParentModel
from scaleda.workflows.settings import Settings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PreparedFit:
    """A training whose settings, vocabulary and embeddings are all ready."""

    model: str
    job: TrainingJob
    settings: Settings
    asked: dict[str, Any]
    embedder: Embedder | None
    parent: ParentModel | None

    @classmethod
    def prepare(
        cls,
        model: str,
        dataset: Dataset,
        files: LabelFiles,
        given: dict[str, Any],
        resources: Resources,
        parent: ParentModel | None = None,
        resumed_settings: dict[str, Any] | None = None,
    ) -> Self:
        """Check the `given` settings against the data, and fill in the others.

        An interrupted run passes its `resumed_settings`, since the defaults may have changed
        meanwhile.
        """
        kind = model_class(model)
        if parent and parent.model.manifest.model == model:
            given = parent.settings | given
        asked = Settings.parse(kind, given)
        if files.items and not kind.LABELS_ARE_TOPICS:
            raise ScaledaError(f"{model} does not learn from --item-labels.")
        split = Split(high=HOLDOUT.low) if asked.training.holdout else EVERYTHING
        stats = compute_stats(dataset, files, split, kind.LABELS_ARE_TOPICS)
        stats = resolve_task(stats, getattr(asked.model, "task", None), kind.TASKS)
        if parent:
            parent.check(model, dataset, stats)
        embedder, implied = _pretrained(asked, dataset.manifest.columns.kind, parent)
        if embedder:  # an embedded document is one item
            items = "text" if stats.words_are_items else stats.kind
            stats = stats.model_copy(update={"kind": items, "vector_length": embedder.length})
        inherited = parent.topics(stats, given.get("seed_words", ())) if parent else {}
        settings = Settings.resolve(
            kind, stats, inherited | given | implied | (resumed_settings or {})
        )
        vocabulary = _vocabulary(dataset, settings)
        if vocabulary:
            stops = int(vocabulary.is_stop.sum())
            stats = stats.model_copy(
                update={"vocabulary_size": len(vocabulary), "stop_words": stops}
            )
        check_shared_storage(resources, reads=dataset.folder)
        topics = max(len(stats.classes), getattr(settings.model, "topics", None) or 0)
        featuriser = Featuriser(vocabulary, stats, build_task(stats), topics)
        source = DataSource(dataset, featuriser, files, embed(dataset, embedder, resources))
        job = TrainingJob(source, stats, kind, settings.model, settings.training)
        if parent:
            job = replace(job, warm_start=parent.warm_start(job.build_model(), vocabulary))
            if job.seen(False).low < job.validation.high and not settings.training.refit:
                log.warning(
                    "%s has seen the validation groups, so confidence may come out too high. "
                    "Set refit=true to calibrate without its weights.",
                    parent.name,
                )
        chosen = {key: value for key, value in settings.flat().items() if key in given}
        return cls(model, job, settings, chosen, embedder, parent)

    def run(
        self, resources: Resources, listener: ProgressListener, checkpoint: Location | None = None
    ) -> SavedModel:
        """Train, calibrate and describe the model. Ray needs a `checkpoint` that nodes share."""
        job = replace(self.job, checkpoint=checkpoint)
        if resources.on_ray:
            from scaleda.integrations.ray.train import train_on_ray

            check_shared_storage(resources, writes=checkpoint and checkpoint.parent)
            return self._finish(train_on_ray(job, resources, listener), "cpu")
        device = resources.local_device()
        return self._finish(Trainer(job, Communicator(device), listener).run(), device)

    def _finish(self, last: Checkpoint, device: str) -> SavedModel:
        job, data = self.job, self.job.source.dataset.manifest
        network = job.build_model()
        network.load_state_dict(last.best or last.model)
        calibration = calibrate(network.to(device).eval(), job)
        network.load_state_dict(last.model)
        manifest = ModelManifest(
            model=self.model,
            scaleda=scaleda.__version__,
            settings=self.settings.flat(),
            asked=self.asked,
            columns=data.columns,
            types=data.types,
            stats=job.stats,
            tokeniser=tokeniser.VERSION,
            dataset=data.fingerprint,
            dataset_content=data.content,
            trained_on=job.seen(last.state.refit),
            best_epoch=last.state.best_epoch,
            history=tuple(last.state.history),
            calibration=calibration,
            next_topic=_next_number(network.topics[network.named :]),
        )
        model = SavedModel(manifest, network, job.source.featuriser.vocabulary, self.embedder)
        model = describe(model, job.source, self.settings.report)
        network.cpu().eval()  # which also lets go of what it has cached
        model = (
            inherit_topic_ids(model, parent.model, parent.name, parent.next_topic)
            if (parent := self.parent)
            else model
        )
        for warning in health_warnings(model.topics):
            log.warning(warning)
        return model


def _next_number(discovered: tuple[str, ...]) -> int:
    return int(discovered[-1].removeprefix("t")) + 1 if discovered else 0


def _vocabulary(dataset: Dataset, settings: Settings) -> Vocabulary | None:
    if not dataset.manifest.columns.text:
        return None
    vocabulary = build_vocabulary(dataset, settings.vocabulary, settings.training.holdout)
    if path := settings.pretrained.word_vectors:
        return replace(vocabulary, vectors=read_word_vectors(Location.of(path), vocabulary))
    return vocabulary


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
    return None, {
        "word_dimensions": vector_width(Location.of(word_vectors))
    } if word_vectors else {}
