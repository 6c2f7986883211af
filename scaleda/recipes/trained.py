"""The result of training, and the model that is put together from it."""

from dataclasses import dataclass
from typing import Any

import scaleda
from scaleda.artifact.manifest import ModelManifest
from scaleda.artifact.saved_model import SavedModel
from scaleda.artifact.weights import Weights
from scaleda.encoders.pretrained.embedder import Embedder
from scaleda.models.base import TopicModel
from scaleda.tasks.calibration import Calibration
from scaleda.training.checkpoint import Checkpoint
from scaleda.training.job import TrainingJob
from scaleda.training.tuning import Tuner, TuningResult


@dataclass(frozen=True)
class Trained:
    """What a `tuner` chose, and the `last` checkpoint of the winner."""

    tuner: Tuner
    result: TuningResult
    last: Checkpoint

    @property
    def job(self) -> TrainingJob:
        """The winner's job."""
        return self.tuner.winner(self.result).job

    @property
    def metric(self) -> str:
        """What tuning aimed at."""
        return self.tuner.settings.metric

    def network(self, before_refit: bool = False) -> TopicModel:
        """The trained network, or the one that has not seen the validation groups."""
        trainable = self.job.build_trainable()
        trainable.load_state_dict((before_refit and self.last.best) or self.last.model)
        return trainable.inner

    def assemble(self, given: dict[str, Any], embedders: dict[str, Embedder]) -> SavedModel:
        """A model that still lacks its confidence and its topics. The user had `given` settings."""
        winner, network, state = self.tuner.winner(self.result), self.network(), self.last.state
        data, discovered = self.job.source.dataset.manifest, network.topics[network.named :]
        manifest = ModelManifest(
            model=winner.model,
            scaleda=scaleda.__version__,
            settings=winner.settings,
            asked={key: value for key, value in winner.settings.items() if key in given},
            columns=data.columns,
            types=data.types,
            stats=self.job.stats,
            tokeniser=data.tokeniser,
            dataset=data.fingerprint,
            dataset_content=data.content,
            trained_on=self.job.seen(state.refit),
            best_epoch=state.best_epoch,
            history=tuple(state.history),
            calibration=Calibration(),
            trials=self.result.trials,
            next_topic=int(discovered[-1].removeprefix("t")) + 1 if discovered else 0,
        )
        vocabulary = self.job.source.featuriser.vocabulary
        return SavedModel(manifest, Weights.of(manifest, network), vocabulary, embedders)
