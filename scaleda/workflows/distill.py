"""Distilling: a teacher scores rows, and a student that reads n-grams learns its answers."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from typing import Any, Self

import torch

import scaleda
from scaleda.artifact.saved_model import SavedModel
from scaleda.artifact.validation import Imitation
from scaleda.artifact.weights import Weights
from scaleda.batching.source import DataSource
from scaleda.dataset.dataset import Dataset
from scaleda.dataset.label_files import LabelFiles
from scaleda.dataset.splits import EVERYTHING, HOLDOUT, Split
from scaleda.dataset.stats import DatasetStats, compute_stats
from scaleda.dataset.validation import TEACHER
from scaleda.errors import ScaledaError
from scaleda.evaluation.imitation import compare, speed_up
from scaleda.evaluation.scope import SAMPLE_ROWS
from scaleda.integrations.resources import Resources
from scaleda.models.distillation import Distillation
from scaleda.models.logistic_lda.model import LogisticLDA
from scaleda.models.logistic_lda.pooled import PooledModel
from scaleda.models.novelty import Novelty
from scaleda.storage.location import Location
from scaleda.topics.novelty import NoveltySample
from scaleda.training.checkpoint import Checkpoint
from scaleda.training.job import TrainingJob
from scaleda.training.loop import ProgressListener
from scaleda.training.tuning import Candidate, Tuner
from scaleda.workflows.candidates import CandidateBuilder
from scaleda.workflows.embed import data_source
from scaleda.workflows.parallel import check_shared_storage, run_tuner, scratch_folder
from scaleda.workflows.settings import Settings
from scaleda.workflows.teacher import teacher_answers

_KEPT = """
    alpha group_pull iterations label_weight margin pooling seed_words stop_words task taxonomy
    topics
""".split()  # the teacher's settings that make its topics, and its answers for groups
_STUDENT = {"ngrams": True, "epochs": 20, "word_dropout": 0.25, "folds": 0}
_MODEL, _COMPARED_ROWS = "logistic-lda", 50_000


@dataclass(frozen=True)
class PreparedDistillation:
    """The training of a student, whose `teacher` is called `name` in messages."""

    tuner: Tuner
    given: dict[str, Any]
    teacher: SavedModel
    name: str

    @property
    def job(self) -> TrainingJob:
        """The student's job, which still lacks the teacher's answers."""
        return self.tuner.candidates[0].job

    @classmethod
    def prepare(
        cls, teacher: SavedModel, name: str, dataset: Dataset, given: dict[str, Any]
    ) -> Self:
        """Choose the student's vocabulary and settings. No label of the dataset is read."""
        if fixed := sorted(
            given.keys()
            & {*_KEPT, "ngrams", "spread", "other", "embedder", "finetune", "quantise", "encoder"}
        ):
            raise ScaledaError(f"A student keeps its teacher's form, so {fixed[0]} cannot be set.")
        asked = Settings.parse(LogisticLDA, given)
        split = Split(high=HOLDOUT.low) if asked.training.holdout else EVERYTHING
        counted = compute_stats(dataset, LabelFiles(), split, item_labels=False)
        sizes = {key: getattr(counted, key) for key in ("groups", "rows", "words")}
        texts = {"kind": "text", "vector_length": 0, "vector_parts": {}, "terms": 0}
        stats = teacher.manifest.stats.model_copy(update=sizes | texts)
        settings = _student_settings(teacher, stats, given)
        width = 1 if stats.task == "regression" else len(teacher.topics)
        source = CandidateBuilder(dataset, LabelFiles(), width).source(LogisticLDA, stats, settings)
        module = teacher.weights.module
        head = (
            module.head.state_dict()
            if isinstance(module, PooledModel) and not teacher.edits
            else {}
        )
        job = TrainingJob(
            source,
            source.featuriser.stats,
            LogisticLDA,
            settings.model,
            settings.training,
            wrap=partial(Distillation, head=head),
        )
        student = Candidate(_MODEL, {}, settings.flat(), job, job)
        return cls(Tuner([student], settings.tuning), given, teacher, name)

    def run(
        self, resources: Resources, listener: ProgressListener, checkpoint: Location | None = None
    ) -> SavedModel:
        """Let the teacher answer, train the student, and compare the two."""
        dataset = self.job.source.dataset
        check_shared_storage(resources, reads=dataset.folder)
        source = data_source(self.teacher, dataset, LabelFiles(), resources)
        with scratch_folder(resources) as scratch:
            answers = teacher_answers(self.teacher, source, scratch, resources)
            tuner = replace(self.tuner.with_data({TEACHER: answers}), checkpoint=checkpoint)
            _, last = run_tuner(tuner, resources, listener)
        self.teacher.scorer.move_to("cpu")
        return self._finish(last, source)

    def _finish(self, last: Checkpoint, source: DataSource) -> SavedModel:
        job, teacher, data = self.job, self.teacher, source.dataset.manifest
        settings, seen = self.tuner.candidates[0].settings, job.seen(last.state.refit)
        manifest = teacher.manifest.model_copy(
            update={
                "scaleda": scaleda.__version__,
                "settings": settings,
                "asked": {
                    k: v
                    for k, v in settings.items()
                    if k in self.given or k in teacher.manifest.asked.keys() & _KEPT
                },
                "columns": teacher.manifest.columns.replace(
                    **dict.fromkeys(data.columns.inputs.keys() - {"text"})
                ),
                "stats": job.stats,
                "tokeniser": data.tokeniser,
                "best_epoch": last.state.best_epoch,
                "history": tuple(last.state.history),
                "parent": self.name,
                "validation": None,
                "trials": (),
                "changes": (),
                "checksums": {},
            }
        )
        vocabulary = job.source.featuriser.vocabulary
        weights = Weights.of(manifest, self._network(last.model))
        student = SavedModel(manifest, weights, vocabulary, {}, teacher.topics, None, teacher.seen)
        split = job.validation if job.settings.validation else seen
        pairs = (
            (batch, student.featuriser.whole(rows, batch.offsets))
            for rows, batch in source.sample(split, _COMPARED_ROWS)
        )
        agreement, calibration, groups = compare(
            teacher, self._network(last.best or last.model), pairs
        )
        imitation = Imitation(
            teacher=self.name,
            agreement=agreement,
            groups=groups,
            is_held_out=bool(job.settings.validation),
            speed_up=speed_up(teacher, student, *next(source.sample(EVERYTHING, 1))),
        )
        facts = {"calibration": calibration, "imitation": imitation}
        novelty = _novelty(student, job.source)
        return replace(student, manifest=manifest.model_copy(update=facts), novelty=novelty)

    def _network(self, weights: dict[str, torch.Tensor]) -> LogisticLDA | PooledModel:
        trained = self.job.build_trainable()
        assert isinstance(trained, Distillation)
        trained.load_state_dict(weights)
        return trained.student


def _novelty(student: SavedModel, source: DataSource) -> Novelty:
    known = NoveltySample(student)
    for _, batch in takewhile(lambda _: not known.is_full, source.sample(EVERYTHING, SAMPLE_ROWS)):
        known.add(batch, student.scorer.infer(batch, items=True).of_rows)
    return known.fit()


def _student_settings(teacher: SavedModel, stats: DatasetStats, given: dict[str, Any]) -> Settings:
    """The defaults of a classifier whose every group has a label, with the teacher's updates."""
    taught: dict[str, Any] = {"labelled_groups": stats.groups, "labelled_items": 0}
    if stats.task in (None, "multiclass"):
        taught |= {"task": "multiclass", "classes": teacher.scorer.topics}
    form = _STUDENT | {"pooling": stats.rows_are_groups} | given
    defaults = Settings.resolve(LogisticLDA, stats.model_copy(update=taught), form)
    return Settings.parse(
        LogisticLDA,
        defaults.flat()
        | teacher.scorer.settings.model_dump(include=set(_KEPT))
        | {"stop_words": teacher.manifest.settings["stop_words"]},
    )
