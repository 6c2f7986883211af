"""From a dataset and settings to a trained model, in this process or on Ray."""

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
from scaleda.data.survey import survey
from scaleda.data.vocabulary import Vocabulary
from scaleda.engines.resources import Resources
from scaleda.models import model_class
from scaleda.pipeline.settings import Settings
from scaleda.report.topics import describe
from scaleda.scoring.saved import ModelManifest, SavedModel
from scaleda.training.checkpoint import Checkpoint
from scaleda.training.job import Job
from scaleda.training.loop import Listener, Trainer
from scaleda.training.ranks import Ranks


@dataclass(frozen=True)
class Fit:
    """A training whose settings are all settled."""

    model: str
    job: Job
    settings: Settings

    @classmethod
    def prepare(cls, model: str, dataset: Dataset, files: LabelFiles, given: dict[str, Any]) -> Self:
        kind = model_class(model)
        holdout = Settings.parse(kind, given).training.holdout
        shape = survey(dataset, files, Part(high=HOLDOUT.low) if holdout else EVERYTHING)
        settings = Settings.resolve(kind, shape, given)
        vocabulary = None
        if not shape.vector_length:
            vocabulary = Vocabulary.build(dataset, settings.vocabulary, holdout)
            shape = shape.model_copy(update={"vocabulary_size": len(vocabulary)})
        source = Source(dataset, Featuriser(vocabulary, shape.vector_length, shape.classes), files)
        return cls(model, Job(source, shape, kind, settings.model, settings.training), settings)

    def run(self, resources: Resources, listener: Listener, checkpoint: Location | None = None) -> SavedModel:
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
        )
        model = SavedModel(manifest, network.to(device).eval(), job.source.featuriser.vocabulary)
        topics = describe(model, job.source, self.settings.report)
        network.cpu()
        return replace(model, topics=topics)
