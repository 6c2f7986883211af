"""Distilling: a teacher scores rows, and a student that reads n-grams learns its answers."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from typing import Any, cast

import numpy as np
import pyarrow as pa

from scaleda.artifact.saved_model import SavedModel
from scaleda.artifact.validation import Imitation
from scaleda.batching.source import DataSource, ShardReader
from scaleda.copies.search import Copies
from scaleda.dataset.dataset import Dataset
from scaleda.dataset.embeddings import Embeddings, EmbeddingsManifest
from scaleda.dataset.label_files import LabelFiles
from scaleda.dataset.splits import EVERYTHING, training_split
from scaleda.dataset.stats import DatasetStats, compute_stats
from scaleda.dataset.validation import SOFT_TARGETS
from scaleda.encoders.pretrained.embedder import Embedder
from scaleda.engine import Engine
from scaleda.errors import ScaledaError
from scaleda.evaluation.imitation import compare, speed_up
from scaleda.models.distillation import Distillation
from scaleda.models.logistic_lda.layered import with_layer
from scaleda.models.logistic_lda.model import SPEC
from scaleda.models.logistic_lda.pooled import PooledModel
from scaleda.models.scorer import Scorer
from scaleda.recipes.candidates import CandidateBuilder
from scaleda.recipes.embed import data_source
from scaleda.recipes.plan import Plan, leave_out
from scaleda.recipes.settings import Settings
from scaleda.recipes.targets import Targets
from scaleda.recipes.trained import Trained
from scaleda.storage.blocks import BlockIndex, write_blocks
from scaleda.storage.location import Location
from scaleda.topics.describe import SAMPLE_ROWS
from scaleda.topics.novelty import NoveltySample
from scaleda.training.job import TrainingJob
from scaleda.training.tuning import Tuner

_KEPT = """
    alpha background group_label group_pull iterations label_weight margin pooling seed_words
    stop_words task taxonomy topics
""".split()  # the teacher's settings that make its topics, and its answers for groups
_FORM = "ngrams", "spread", "other", "embedder", "finetune", "quantise", "encoder"
_HISTORY = "types", "dataset", "dataset_content", "trained_on", "next_topic"  # of the manifest
_STUDENT = {"ngrams": True, "epochs": 20, "word_dropout": 0.25, "folds": 0}
_MODEL, _COMPARED_ROWS = "logistic-lda", 50_000


def check_teacher(teacher: SavedModel, name: str) -> None:
    """Refuse a model that no student can stand in for."""
    if not teacher.manifest.columns.text:
        raise ScaledaError(f"A student reads texts, and {name} has no text column.")
    if teacher.manifest.model != "logistic-lda" or teacher.reads_documents:
        raise ScaledaError(
            f"The topics of {name} belong to its words, so a student cannot keep them. "
            "Distill a logistic-lda model that has an embedder."
        )


def plan_student(
    teacher: SavedModel, name: str, dataset: Dataset, given: dict[str, Any], engine: Engine
) -> Plan:
    """The training of a student, whose `teacher` is called `name`. No label of the data is read."""
    if fixed := sorted(given.keys() & {*_KEPT, *_FORM}):
        raise ScaledaError(f"A student keeps its teacher's form, so {fixed[0]} cannot be set.")
    dataset = leave_out(Copies.find(dataset, LabelFiles(), engine))
    split = training_split(Settings.parse(SPEC, given).training.holdout)
    counted = compute_stats(dataset, LabelFiles(), split, item_labels=False)
    sizes = {key: getattr(counted, key) for key in ("groups", "rows", "words")}
    texts = {"kind": "text", "vector_length": 0, "vector_parts": {}, "terms": 0, "features": ()}
    stats = teacher.manifest.stats.model_copy(update=sizes | texts)
    settings = _student_settings(teacher, stats, given)
    width = 1 if stats.task == "regression" else len(teacher.topics)
    source = CandidateBuilder(dataset, LabelFiles(), width).source(SPEC, stats, settings)
    job = TrainingJob(source, SPEC, settings.model, settings.training)
    inherited = {key: value for key, value in teacher.manifest.asked.items() if key in _KEPT}
    return Plan(
        Tuner.of_one(_MODEL, settings.flat(), job), inherited | given, TeacherTargets(teacher, name)
    )


@dataclass(frozen=True)
class TeacherTargets(Targets):
    """A teacher's logits for each row. The student also gets its confidence and topics from it."""

    teacher: SavedModel
    name: str

    def attach(
        self, tuner: Tuner, embedders: dict[str, Embedder], engine: Engine, scratch: Location
    ) -> Tuner:
        teacher, dataset = self.teacher, tuner.job.source.dataset.whole
        source = data_source(teacher, dataset, LabelFiles(), engine)
        shards = engine.map(partial(_answer_shard, teacher.scorer, source, scratch), len(dataset))
        index = EmbeddingsManifest(
            embedder=self.name, dataset=dataset.manifest.fingerprint, shards=dict(shards)
        )
        teacher.scorer.move_to("cpu")
        module = teacher.weights.module
        has_head = isinstance(module, PooledModel) and not teacher.edits
        wrap = partial(
            Distillation, head=cast(PooledModel, module).head.state_dict() if has_head else {}
        )
        tuner = tuner.with_vectors({SOFT_TARGETS: Embeddings(scratch, index)})
        return tuner.with_jobs(lambda job: replace(job, wrap=wrap))

    def calibrate(self, trained: Trained, model: SavedModel, engine: Engine) -> SavedModel:
        """The student knows what its teacher was trained on, so it takes over those facts too."""
        job, teacher, old = trained.job, self.teacher, self.teacher.manifest
        source = data_source(teacher, job.source.dataset, LabelFiles(), engine)
        split = job.validation if job.settings.validation else model.manifest.trained_on
        pairs = (
            (batch, model.featuriser.whole(rows, batch.offsets))
            for rows, batch in source.sample(split, _COMPARED_ROWS)
        )
        layer = None if teacher.edits else old.group_layer
        student = with_layer(trained.network(before_refit=True), layer)
        agreement, calibration, groups = compare(teacher, student, pairs)
        model = replace(model, topics=teacher.topics, seen=teacher.seen).with_facts(
            **{key: getattr(old, key) for key in _HISTORY},
            columns=old.columns.replace(**dict.fromkeys(old.columns.inputs.keys() - {"text"})),
            parent=self.name,
            group_layer=layer,
        )
        imitation = Imitation(
            teacher=self.name,
            agreement=agreement,
            groups=groups,
            is_held_out=bool(job.settings.validation),
            speed_up=speed_up(teacher, model, *next(source.sample(EVERYTHING, 1))),
        )
        return model.with_facts(calibration=calibration, imitation=imitation)

    def describe(self, trained: Trained, model: SavedModel, engine: Engine) -> SavedModel:
        known, batches = NoveltySample(model), trained.job.source.sample(EVERYTHING, SAMPLE_ROWS)
        for _, batch in takewhile(lambda _: not known.is_full, batches):
            known.add(batch, model.scorer.infer(batch, items=True).of_rows)
        return replace(model, novelty=known.fit())


def _answer_shard(
    scorer: Scorer, source: DataSource, folder: Location, number: int, device: str
) -> tuple[str, BlockIndex]:
    reader = ShardReader(source, number)

    def answer(block: int) -> pa.RecordBatch:
        rows = reader.rows(block)
        batches = reader.batches(rows, np.ones(len(rows), np.int64))
        logits = np.concatenate([scorer.row_outputs(batch) for _, batch in batches])
        return pa.record_batch(
            {"vector": pa.FixedSizeListArray.from_arrays(logits.ravel(), logits.shape[1])}
        )

    scorer.move_to(device)
    name, blocks = reader.shard.info.name, range(len(reader.shard.index.blocks))
    return name, write_blocks(folder / f"{name}.arrow", map(answer, blocks))


def _student_settings(teacher: SavedModel, stats: DatasetStats, given: dict[str, Any]) -> Settings:
    """The defaults of a classifier whose every group has a label, with the teacher's updates."""
    taught: dict[str, Any] = {"labelled_groups": stats.groups, "labelled_items": 0}
    if stats.task in (None, "multiclass"):
        taught |= {"task": "multiclass", "classes": teacher.scorer.topics}
    form = _STUDENT | {"pooling": stats.rows_are_groups} | given
    defaults = Settings.resolve(SPEC, stats.model_copy(update=taught), form)
    return Settings.parse(
        SPEC,
        defaults.flat()
        | teacher.scorer.settings.model_dump(include=set(_KEPT))
        | {"stop_words": teacher.manifest.settings["stop_words"]},
    )
