"""Choosing between candidates by cross-validation on a sample, and then training the winner.

Candidates race through the folds. After each fold, those that are clearly behind drop out, and at
most half of the others go on. Workers divide the candidates, and each runs its trials alone, so the
result does not depend on their number.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self, cast

from scaleda.arrays.dense import Array
from scaleda.artifact.validation import Trial, ValidationFigures
from scaleda.dataset.embeddings import Embeddings
from scaleda.models.base import TopicModel
from scaleda.models.logistic_lda.group_layer import GroupLayer
from scaleda.records import Record
from scaleda.storage.location import Location
from scaleda.tasks import build_task
from scaleda.tasks.calibration import Calibration
from scaleda.training.baselines import validation_figures
from scaleda.training.batches import ExtendedBatches, SampleBatches, WorkerBatches
from scaleda.training.checkpoint import Checkpoint
from scaleda.training.distributed import Communicator
from scaleda.training.folds import Folds, ValidationFold
from scaleda.training.held_out import HeldOut
from scaleda.training.job import TrainingJob
from scaleda.training.loop import ProgressListener, Trainer
from scaleda.training.settings import TuningSettings

RESULT_FILE = "tuning.json"
LEAST_LABELS = 50  # with fewer, the luck of the folds would choose
ENOUGH_LABELS, _DECISIVE_LABELS = 1000, 2000  # held out, to calibrate on and to choose by
_SMALL_WORDS = 500_000  # up to here, more folds are worth their time for calibration alone
_RESAMPLES = 40
# Leads, in standard errors: one that ends a rival, and one that replaces the first candidate.
_CLEAR, _LIKELY = 2.0, 0.5


@dataclass(frozen=True)
class Candidate:
    """One way to train: the `job` on all the data, and a `trial` job that suits the sample."""

    model: str
    choices: dict[str, Any]  # the settings that set it apart
    settings: dict[str, Any]  # all of them
    job: TrainingJob
    trial: TrainingJob


class TuningResult(Record):
    """The winner, and what its predictions out of fold gave. It is kept beside the checkpoint."""

    model: str
    settings: dict[str, Any]
    trials: tuple[Trial, ...] = ()
    calibration: Calibration = Calibration()
    validation: ValidationFigures | None = None
    layer: GroupLayer | None = None
    is_without_copies: bool = False  # false in formats 1 and 2, whose runs resume with the copies


@dataclass(frozen=True)
class Tuner:
    """All that a worker needs to tune and to train. With no `folds`, the first candidate wins."""

    candidates: list[Candidate]
    settings: TuningSettings
    on_validation: bool = False  # the jobs' validation groups are the only fold
    checkpoint: Location | None = None

    @classmethod
    def of_one(cls, model: str, settings: dict[str, Any], job: TrainingJob) -> Self:
        """A tuner that only trains this job."""
        return cls([Candidate(model, {}, settings, job, job)], TuningSettings(folds=0))

    @property
    def job(self) -> TrainingJob:
        """The job of the first candidate, which is trained if there is no tuning."""
        return self.candidates[0].job

    def with_jobs(self, change: Callable[[TrainingJob], TrainingJob]) -> Self:
        """A copy in which every job and trial was changed in this way."""
        changed = [replace(c, job=change(c.job), trial=change(c.trial)) for c in self.candidates]
        return replace(self, candidates=changed)

    def with_vectors(self, columns: dict[str, Embeddings]) -> Self:
        """A copy whose rows have these columns. Candidates that shared their data still do."""
        sources = {
            id(c.job.source): replace(c.job.source, embeddings=columns) for c in self.candidates
        }
        return self.with_jobs(lambda job: replace(job, source=sources[id(job.source)]))

    def run(
        self, comm: Communicator, listener: ProgressListener
    ) -> tuple[TuningResult, Checkpoint]:
        """Tune, unless an interrupted run already has, and train the winner to the end."""
        file = self.checkpoint and self.checkpoint.parent / RESULT_FILE
        if file and file.exists():
            result = TuningResult.model_validate_json(file.read())
        else:
            result = self._tune(comm).model_copy(update={"is_without_copies": True})
            comm.all_gather_objects(None)  # every worker has looked for the file
            if file and comm.rank == 0:
                file.write(result.model_dump_json().encode())
        job = replace(self.winner(result).job, checkpoint=self.checkpoint)
        batches = (ExtendedBatches if job.add_labels else WorkerBatches)(job, comm)
        return result, Trainer(job, comm, listener, batches).run()

    def run_alone(self, device: str, listener: ProgressListener) -> tuple[TuningResult, Checkpoint]:
        """`run` in a process that has no other workers beside it."""
        return self.run(Communicator(device), listener)

    def winner(self, result: TuningResult) -> Candidate:
        """The candidate that a result chose."""
        same = (
            c for c in self.candidates if (c.model, c.settings) == (result.model, result.settings)
        )
        return next(same, self.candidates[0])

    def _tune(self, comm: Communicator) -> TuningResult:
        first = self.candidates[0]
        if self.settings.folds < 2:
            return TuningResult(model=first.model, settings=first.settings)
        folds = (
            ValidationFold(first.job.validation)
            if self.on_validation
            else Folds(self.settings.folds)
        )
        alive = list(range(len(self.candidates)))
        held: list[list[HeldOut]] = [[] for _ in alive]
        history: list[list[float]] = [[] for _ in alive]
        for fold in range(folds.count):
            mine = {
                c: self._trial(self.candidates[c], folds, fold, comm)
                for c in alive[comm.rank :: comm.size]
            }
            for results in comm.all_gather_objects(mine):
                for c, predictions in results.items():
                    held[c].append(predictions)
            pooled = {c: HeldOut.join(held[c]).best() for c in alive}
            if not (count := len(pooled[alive[0]])):
                continue
            scores = {
                c: each.scores(_RESAMPLES if len(alive) > 1 else 0) for c, each in pooled.items()
            }
            for c in alive:
                history[c].append(float(scores[c][0]))
            alive = survivors(scores, is_final=count >= _DECISIVE_LABELS or fold + 1 == folds.count)
            if len(alive) == 1 and (count >= ENOUGH_LABELS or not self._needs_more_folds(alive[0])):
                break
        winner, predictions = self.candidates[alive[0]], HeldOut.join(held[alive[0]]).best()
        trials = [
            Trial(
                model=each.model, settings=each.choices, scores=history[c], is_chosen=each is winner
            )
            for c, each in enumerate(self.candidates)
        ]
        result = TuningResult(
            model=winner.model, settings=winner.settings, trials=trials * (len(trials) > 1)
        )
        if (
            comm.rank
            or self.on_validation
            or len(predictions) <= validation_labels(winner.job)
            or validation_labels(winner.job) >= ENOUGH_LABELS
        ):
            return result
        pairs = (folds.split(winner.trial, fold) for fold in range(len(held[alive[0]])))
        figures = validation_figures(
            predictions, pairs, winner.job.source.featuriser.vocabulary, "cross-validation"
        )
        calibration = predictions.as_if_refitted(winner.job, 1 / folds.count).calibration()
        return result.model_copy(
            update={"calibration": calibration, "validation": figures, "layer": predictions.layer}
        )

    def _needs_more_folds(self, winner: int) -> bool:
        """Whether to go on for the sake of calibration, once the race is decided."""
        job = self.candidates[winner].job
        is_small = (
            job.stats if job.uses_unlabelled else job.stats.resized(1, 0)
        ).words <= _SMALL_WORDS
        return not job.settings.validation or (is_small and validation_labels(job) < ENOUGH_LABELS)

    def _trial(self, candidate: Candidate, folds: Folds, fold: int, comm: Communicator) -> HeldOut:
        job, macro = candidate.trial, self.settings.metric == "macro_f1"
        known, new = folds.split(job, fold)
        if not (len(new) and known.has_labels.any()):
            return HeldOut(build_task(job.stats), macro, {})
        alone = Communicator(comm.device)
        known = job.add_labels(job, known) if job.add_labels else known
        trainer = Trainer(job, alone, batches=SampleBatches(job, known, alone))
        trainer.run()
        return HeldOut.predict(cast(TopicModel, trainer.model).train(False), new, macro)


def validation_labels(job: TrainingJob) -> float:
    """About how many labelled groups the job's own validation split has."""
    return job.settings.validation * job.stats.groups_with_labels


def survivors(scores: dict[int, Array], is_final: bool) -> list[int]:
    """The candidates that go on, in their order, or the one winner if the round `is_final`.

    Each has its score and then its bootstrap replicates. A later candidate must earn its place,
    so it loses a tie, and in the end needs a lead that is more than a hair.
    """

    def lead(one: int, other: int) -> float:
        gains = scores[one] - scores[other]
        return float(gains[0] / max(gains.std(), 1e-9))

    ranked = sorted(scores, key=lambda c: -scores[c][0])
    best, distinct = ranked[0], {scores[c][0]: c for c in reversed(scores)}.values()
    near = [c for c in ranked if c in distinct and lead(best, c) < _CLEAR]
    if is_final:
        return [min(near) if lead(best, min(near)) < _LIKELY else best]
    return sorted({min(near), *near[: (len(scores) + 1) // 2]})
