"""From a dataset and settings to a trained model, in this process or on Ray."""

import logging
from dataclasses import dataclass, replace
from typing import Any, Self

import scaleda
from scaleda.data import tokeniser
from scaleda.data.dataset import Dataset
from scaleda.data.featuriser import Featuriser
from scaleda.data.labels import LabelFiles
from scaleda.data.source import Source
from scaleda.data.splits import EVERYTHING, HOLDOUT, Part
from scaleda.data.storage import Location
from scaleda.data.survey import Shape, survey
from scaleda.data.tasks import with_task
from scaleda.data.vocabulary import Vocabulary
from scaleda.data.word_vectors import read_word_vectors, vector_width
from scaleda.engines.resources import Resources
from scaleda.errors import ScaledaError
from scaleda.models import model_class
from scaleda.models.embedders import DEFAULT_FOR_IMAGES, Embedder
from scaleda.pipeline.calibrate import calibrate
from scaleda.pipeline.embed import embed
from scaleda.pipeline.lineage import Parent
from scaleda.pipeline.parallel import check_shared
from scaleda.pipeline.settings import PretrainedSettings, Settings
from scaleda.report.health import ailments
from scaleda.report.topics import describe
from scaleda.scoring.saved import ModelManifest, SavedModel
from scaleda.training.checkpoint import Checkpoint
from scaleda.training.job import Job
from scaleda.training.loop import Listener, Trainer
from scaleda.training.ranks import Ranks

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Fit:
    """A training whose settings are all settled."""

    model: str
    job: Job
    settings: Settings
    asked: dict[str, Any]
    embedder: Embedder | None
    parent: Parent | None

    @classmethod
    def prepare(
        cls,
        model: str,
        dataset: Dataset,
        files: LabelFiles,
        given: dict[str, Any],
        resources: Resources,
        parent: Parent | None = None,
        settled: dict[str, Any] | None = None,
    ) -> Self:
        """`settled` has an interrupted run's settings, for defaults may have changed since."""
        kind = model_class(model)
        if parent and parent.model.manifest.model == model:
            given = parent.settings | given
        asked = Settings.parse(kind, given)
        if files.items and not kind.LABELS_ARE_TOPICS:
            raise ScaledaError(f"{model} does not learn from --item-labels.")
        part = Part(high=HOLDOUT.low) if asked.training.holdout else EVERYTHING
        shape = survey(dataset, files, part, kind.LABELS_ARE_TOPICS)
        shape = with_task(shape, getattr(asked.model, "task", None), kind.TASKS)
        if parent:
            parent.check(model, dataset, shape)
        embedder, implied = _pretrained(asked.pretrained, shape, parent)
        if embedder:  # an embedded document is one item
            items = "text" if shape.kind == "document" else shape.kind
            shape = shape.model_copy(update={"kind": items, "vector_length": embedder.length})
        inherited = parent.topics(shape, given.get("seed_words", ())) if parent else {}
        settings = Settings.resolve(kind, shape, inherited | given | implied | (settled or {}))
        vocabulary = _vocabulary(dataset, settings)
        if vocabulary:
            stops = int(vocabulary.is_stop.sum())
            shape = shape.model_copy(
                update={"vocabulary_size": len(vocabulary), "stop_words": stops}
            )
        check_shared(resources, reads=dataset.folder)
        featuriser = Featuriser(vocabulary, shape)
        source = Source(dataset, featuriser, files, embed(dataset, embedder, resources))
        job = Job(source, shape, kind, settings.model, settings.training)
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
        self, resources: Resources, listener: Listener, checkpoint: Location | None = None
    ) -> SavedModel:
        """Ray needs a `checkpoint` file that all of its nodes can reach."""
        job = replace(self.job, checkpoint=checkpoint)
        if resources.on_ray:
            from scaleda.engines import ray_train

            check_shared(resources, writes=checkpoint and checkpoint.parent)
            return self._finish(ray_train.train(job, resources, listener), "cpu")
        device = resources.local_device()
        return self._finish(Trainer(job, Ranks(device), listener).run(), device)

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
            shape=job.shape,
            tokeniser=tokeniser.VERSION,
            dataset=data.fingerprint,
            dataset_content=data.content,
            trained_on=job.seen(last.position.refit),
            best_epoch=last.position.best_epoch,
            history=tuple(last.position.history),
            calibration=calibration,
            next_topic=_next_number(network.topics[network.named :]),
        )
        model = SavedModel(manifest, network, job.source.featuriser.vocabulary, self.embedder)
        model = describe(model, job.source, self.settings.report)
        network.cpu().eval()  # which also lets go of what it has cached
        model = self.parent.succeeded_by(model) if self.parent else model
        for ailment in ailments(model.topics):
            log.warning(ailment)
        return model


def _next_number(discovered: tuple[str, ...]) -> int:
    return int(discovered[-1].removeprefix("t")) + 1 if discovered else 0


def _vocabulary(dataset: Dataset, settings: Settings) -> Vocabulary | None:
    if not dataset.manifest.columns.text:
        return None
    vocabulary = Vocabulary.build(dataset, settings.vocabulary, settings.training.holdout)
    if path := settings.pretrained.word_vectors:
        return replace(vocabulary, vectors=read_word_vectors(Location.of(path), vocabulary))
    return vocabulary


def _pretrained(
    asked: PretrainedSettings, shape: Shape, parent: Parent | None
) -> tuple[Embedder | None, dict[str, Any]]:
    """The embedder, if any, and the settings that follow from what is pretrained."""
    name = asked.embedder or (DEFAULT_FOR_IMAGES if shape.kind == "image" else None)
    if name and shape.kind == "vector":
        raise ScaledaError("The items are vectors already, so they take no embedder.")
    if asked.word_vectors and (name or shape.kind == "vector"):
        raise ScaledaError("word_vectors are for texts that have no embedder.")
    if parent and name != parent.model.manifest.settings["embedder"]:
        raise ScaledaError(f"A model from {parent.name} must keep its embedder.")
    if name:
        kept = parent.model.embedder if parent else None
        return kept or Embedder.fetch(name, for_images=shape.kind == "image"), {"embedder": name}
    if asked.word_vectors:
        return None, {"word_dimensions": vector_width(Location.of(asked.word_vectors))}
    return None, {}
