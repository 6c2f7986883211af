"""The labels most likely wrong, each judged by a model that has not learned from its group."""

from collections.abc import Iterator
from typing import cast

import numpy as np
import pyarrow as pa

from scaleda.arrays.dense import Array, contiguous
from scaleda.batching.batch import Batch
from scaleda.dataset.label_files import SUGGESTED_LABEL
from scaleda.dataset.splits import EVERYTHING
from scaleda.errors import ScaledaError
from scaleda.labelling.worksheet import Worksheet, shown_rows
from scaleda.models.base import TopicModel
from scaleda.tasks.calibration import Calibration, Level
from scaleda.tasks.classes import Classes
from scaleda.training.batches import SampleBatches, labelled_groups
from scaleda.training.distributed import Communicator
from scaleda.training.held_out import labels_of
from scaleda.training.job import TrainingJob
from scaleda.training.loop import Trainer

FOLDS = 5
_ANSWERS = "label", SUGGESTED_LABEL, "doubt"


def find_suspects(job: TrainingJob, level: Level, count: int) -> Worksheet:
    """The `count` most doubtful labels of the job's data. Each fold's model learns from a sample,
    and then every label is judged, unless that model has had no example of its class.
    """
    sample = labelled_groups(job, EVERYTHING)
    if len(np.unique(_folds(sample))) < 2:
        raise ScaledaError("Labels are checked against those of other groups, and there are none.")
    networks, worst = [_trained(job, sample, fold) for fold in range(FOLDS)], list[pa.Table]()
    learned = [_classes(sample.take(np.flatnonzero(_folds(sample) != f))) for f in range(FOLDS)]
    for rows, batch in job.source.batches(EVERYTHING):
        if level == "groups" and batch.continues:
            continue
        if judged := list(_judged(networks, learned, rows, batch, level)):
            worst = [pa.concat_tables(worst + judged).sort_by([("doubt", "descending")])[:count]]
    answers = {name: contiguous(worst[0][name]) for name in _ANSWERS}
    types, choices = job.source.dataset.manifest.types, list(job.stats.classes)
    return Worksheet.of(worst[0].drop_columns(list(_ANSWERS)), answers, types, choices)


def _folds(batch: Batch) -> Array:
    return batch.group_keys % FOLDS


def _classes(batch: Batch) -> Array:
    return np.union1d(batch.labels, batch.item_labels)


def _trained(job: TrainingJob, sample: Batch, fold: int) -> TopicModel:
    known, alone = sample.take(np.flatnonzero(_folds(sample) != fold)), Communicator()
    trainer = Trainer(job, alone, batches=SampleBatches(job, known, alone))
    trainer.run()
    return cast(TopicModel, trainer.model).train(False)


def _judged(
    networks: list[TopicModel], learned: list[Array], rows: pa.Table, batch: Batch, level: Level
) -> Iterator[pa.Table]:
    """The batch's labelled groups or items, with a likelier label and the doubt of their own."""
    shown, folds = shown_rows(rows, batch, level), _folds(batch)
    given = rows["label"].take(batch.offsets[:-1]) if level == "groups" else rows["item_label"]
    for fold, network in enumerate(networks):
        held = batch.take(np.flatnonzero(folds == fold))
        if level not in labels_of(held):
            continue
        has_label, targets = labels_of(held)[level]
        inference, task = network.infer(held, level == "items"), network.task
        outputs = inference.labels if level == "groups" else inference.items
        assert outputs is not None
        predictions = outputs[has_label]
        places = np.flatnonzero((folds if level == "groups" else folds[batch.groups]) == fold)
        is_learned = np.isin(targets, learned[fold]) if isinstance(task, Classes) else True
        names = pa.array(task.classes, pa.string())
        answers = (
            given.take(places[has_label]),
            task.decode(predictions, names, Calibration(), 1)["label"],
            pa.array(task.doubts(predictions, targets) * is_learned),
        )
        table = shown.take(places[has_label])
        yield pa.table([*table.columns, *answers], [*table.column_names, *_ANSWERS])
