"""From a dataset and settings to a trained model, in this process or on Ray."""

import logging
from dataclasses import dataclass, replace
from typing import Any, Self

import scaleda
from scaleda.data import tokeniser
from scaleda.data.batch import Featuriser
from scaleda.data.dataset import Dataset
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
    embedder: Embedder | None

    @classmethod
    def prepare(
        cls,
        model: str,
        dataset: Dataset,
        files: LabelFiles,
        given: dict[str, Any],
        resources: Resources,
    ) -> Self:
        kind = model_class(model)
        asked = Settings.parse(kind, given)
        if files.items and not kind.LEARNS_ITEM_LABELS:
            raise ScaledaError(f"{model} does not learn from --item-labels.")
        part = Part(high=HOLDOUT.low) if asked.training.holdout else EVERYTHING
        shape = survey(dataset, files, part, kind.LEARNS_ITEM_LABELS)
        shape = with_task(shape, getattr(asked.model, "task", None), kind.TASKS)
        embedder, implied = _pretrained(asked.pretrained, shape)
        if embedder:  # an embedded document is one item
            items = "text" if shape.kind == "document" else shape.kind
            shape = shape.model_copy(update={"kind": items, "vector_length": embedder.length})
        settings = Settings.resolve(kind, shape, given | implied)
        vocabulary = None
        if dataset.manifest.columns.text:
            vocabulary = Vocabulary.build(dataset, settings.vocabulary, asked.training.holdout)
            stops = int(vocabulary.is_stop.sum())
            sizes = {"vocabulary_size": len(vocabulary), "stop_words": stops}
            shape = shape.model_copy(update=sizes)
            if path := asked.pretrained.word_vectors:
                vocabulary = replace(
                    vocabulary, vectors=read_word_vectors(Location.of(path), vocabulary)
                )
        featuriser = Featuriser(vocabulary, shape)
        source = Source(dataset, featuriser, files, embed(dataset, embedder, resources))
        return cls(
            model, Job(source, shape, kind, settings.model, settings.training), settings, embedder
        )

    def run(
        self, resources: Resources, listener: Listener, checkpoint: Location | None = None
    ) -> SavedModel:
        """Ray needs a `checkpoint` file that all of its nodes can reach."""
        job = replace(self.job, checkpoint=checkpoint)
        if resources.on_ray:
            from scaleda.engines import ray_train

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
            columns=data.columns,
            types=data.types,
            shape=job.shape,
            tokeniser=tokeniser.VERSION,
            dataset=data.fingerprint,
            dataset_content=data.content,
            trained_on=job.training(last.position.refit),
            best_epoch=last.position.best_epoch,
            history=tuple(last.position.history),
            calibration=calibration,
        )
        model = SavedModel(manifest, network, job.source.featuriser.vocabulary, self.embedder)
        topics = describe(model, job.source, self.settings.report)
        network.cpu()
        for ailment in ailments(topics):
            log.warning(ailment)
        return replace(model, topics=topics)


def _pretrained(asked: PretrainedSettings, shape: Shape) -> tuple[Embedder | None, dict[str, Any]]:
    """The embedder, if any, and the settings that follow from what is pretrained."""
    name = asked.embedder or (DEFAULT_FOR_IMAGES if shape.kind == "image" else None)
    if name and shape.kind == "vector":
        raise ScaledaError("The items are vectors already, so they take no embedder.")
    if asked.word_vectors and (name or shape.kind == "vector"):
        raise ScaledaError("word_vectors are for texts that have no embedder.")
    if name:
        return Embedder.fetch(name, for_images=shape.kind == "image"), {"embedder": name}
    if asked.word_vectors:
        return None, {"word_dimensions": vector_width(Location.of(asked.word_vectors))}
    return None, {}
