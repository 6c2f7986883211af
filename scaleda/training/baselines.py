"""The two baselines beside which a model's validation figure is shown."""

import warnings
from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
import scipy.sparse

from scaleda.arrays.bags import BagsOfWords
from scaleda.arrays.dense import Array, one_hot, unit_rows
from scaleda.artifact.validation import GroupGain, ValidationFigures
from scaleda.batching.batch import Batch
from scaleda.models.base import TopicModel
from scaleda.models.logistic_lda.group_layer import GroupLayer
from scaleda.tasks.base import Task
from scaleda.tasks.calibration import Calibration, Level
from scaleda.text.vocabulary import Vocabulary
from scaleda.training.held_out import FINE_PICKS, HeldOut, labels_of
from scaleda.training.job import TrainingJob

_MOST_WORK = 100_000_000  # the features of all rows, times the classes
_MOST_WEIGHTS = 50_000_000
_LEAST_MISSES = 2  # a class that was held out only once is too easily missed by chance


def validate(
    network: TopicModel, job: TrainingJob, macro: bool
) -> tuple[Calibration, ValidationFigures | None, GroupLayer | None]:
    """The calibration, the figures and any group layer that a job's validation groups give."""
    known = job.sample(job.training(False), labelled=True)
    new = job.sample(job.validation, labelled=True).judged()
    if not len(held := HeldOut.predict(network, new, macro).best()):
        return Calibration(), None, None
    expected = job.stats.groups_with_labels * (1 - job.settings.validation)
    share, vocabulary = min(1, known.has_labels.sum() / expected), job.source.featuriser.vocabulary
    figures = validation_figures(held, [(known, new)], vocabulary, "validation", share)
    held = held.as_if_refitted(job, job.settings.validation * job.settings.refit)
    return held.calibration(), figures, held.layer


def validation_figures(
    held: HeldOut,
    folds: Iterable[tuple[Batch, Batch]],
    vocabulary: Vocabulary | None,
    method: Literal["validation", "cross-validation"],
    share: float = 1.0,
) -> ValidationFigures:
    """The figures of `held`, which are of the second batch of each fold, and of the baselines.

    The first batch of a fold is to learn from. It is a `share` of what the model learned from.
    """
    task, level = held.task, held.level
    answers, targets = held.answers(level)
    linear, shares, picks = [], [], held.picks(level, FINE_PICKS)
    for known, new in folds:
        if level in labels_of(new):
            (x, y), (new_x, new_y) = (_examples(batch, level, vocabulary) for batch in (known, new))
            size = _affordable_rows(task, x)
            some = np.random.default_rng(0).permutation(len(y))[:size]
            linear.append(_linear_answers(task, x[some], y[some], new_x) if size else new_y)
            shares.append(size / max(1, len(y)))
    constant = np.broadcast_to(task.constant_answer(targets[picks]), targets[picks].shape)
    return ValidationFigures(
        level=level,
        method=method,
        count=len(targets),
        model=task.scores(answers[picks], targets[picks]),
        linear=task.scores(np.concatenate(linear)[picks], targets[picks]) if min(shares) else None,
        linear_share=share * min(shares),
        constant=task.scores(constant, targets[picks]),
        never_predicted=_never_predicted(task, answers, targets),
        group_gain=_group_gain(held),
    )


def _group_gain(held: HeldOut) -> GroupGain | None:
    if not len(held.alone):
        return None
    level: Level = "items" if "items" in held.levels else "groups"
    answers, targets = held.answers(level)
    layer = held.layer
    return GroupGain(
        level=level,
        alone=held.alone.mean(),
        in_groups=np.mean(answers == targets),
        uses_order=bool(layer and layer.uses_order),
    )


def _examples(batch: Batch, level: Level, vocabulary: Vocabulary | None) -> tuple[Any, Array]:
    """The TF-IDF or the mean vector of each labelled group or item."""
    known, targets = labels_of(batch).get(level, (np.zeros(0, int), batch.targets[:0]))
    if batch.vectors.size or vocabulary is None:
        members = one_hot(batch.groups, len(batch)).T
        return unit_rows(members @ batch.vectors if level == "groups" else batch.vectors)[
            known
        ], targets
    bags = BagsOfWords.of(batch.group_words if level == "groups" else batch.words)
    x = bags.matrix(bags.tfidf(vocabulary.idf), len(vocabulary))[known]
    arrays = x.data, x.indices.astype(np.int32), x.indptr.astype(np.int32)  # as liblinear needs
    return scipy.sparse.csr_array(arrays, x.shape), targets


def _affordable_rows(task: Task, x: Any) -> int:
    classes = max(1, len(task.classes))
    size = min(x.shape[0], x.shape[0] * _MOST_WORK // max(1, x.size * classes))
    is_fair = size >= min(x.shape[0], 10 * classes) and x.shape[1] * classes <= _MOST_WEIGHTS
    return int(size) if is_fair else 0


def _linear_answers(task: Task, known: Any, targets: Array, new: Any) -> Array:
    with warnings.catch_warnings(action="ignore"):  # of slow convergence, or of many classes
        return task.linear_answers(known, targets, new)


def _never_predicted(task: Task, answers: Array, targets: Array) -> list[str]:
    if not task.classes:
        return []
    given, true = (np.asarray(task.label_matrix(v).sum(0)) for v in (answers, targets))
    return [task.classes[c] for c in np.flatnonzero((given == 0) & (true >= _LEAST_MISSES))]
