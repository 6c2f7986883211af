"""A model's predictions for labelled groups that it did not train on, and their figures."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from scaleda.arrays.dense import UNKNOWN, Array
from scaleda.batching.batch import Batch
from scaleda.dataset.parents import topic_parents
from scaleda.models.logistic_lda.group_layer import GroupLayer
from scaleda.models.logistic_lda.layered import LayeredScorer, with_layer
from scaleda.models.scorer import Scorer
from scaleda.tasks.base import Task
from scaleda.tasks.calibration import Calibration, Level
from scaleda.tasks.curve import CalibrationCurve, fit_curve
from scaleda.tasks.parents import Backoff
from scaleda.training.group_layer import LayerFit, can_have_layer
from scaleda.training.job import TrainingJob
from scaleda.training.small_groups import SmallGroups

FINE_PICKS = 20  # times the predictions, so that weights count to within a twentieth
_ODDS_EXPONENT = 0.8  # from five sets of short texts, with 300 to 4,000 labels


@dataclass(frozen=True)
class HeldOut:
    """For each level that has labels, the task's summaries of the predictions, and the targets."""

    task: Task
    macro: bool  # whether macro-F1 is the aim
    levels: dict[Level, tuple[Array, Array]]
    small: SmallGroups = field(default_factory=SmallGroups)
    owners: Array = field(default_factory=lambda: np.zeros(0, np.uint64))  # of the labelled items
    importance: dict[Level, Array] = field(default_factory=dict)  # the user's weights
    alone: Array = field(default_factory=lambda: np.zeros(0))  # see `_right_alone`
    layers: tuple[GroupLayer, ...] = ()  # that made these predictions
    rivals: "tuple[HeldOut, ...]" = ()  # those of other ways to hear the groups

    @classmethod
    def predict(cls, network: Scorer, sample: Batch, macro: bool) -> "HeldOut":
        """Score a sample with a `network` that has not trained on it.

        Each half of the groups is scored with group layers that are fitted on the other half.
        """
        if not (fits := LayerFit.choices(network, sample)):
            return cls._predict(network, sample, macro)
        first, second = map(sample.take, np.array_split(np.arange(len(sample)), 2))
        pairs = ((first, second), (second, first))[: len(sample)]

        def predict(fit: LayerFit | None, own: Batch, other: Batch) -> HeldOut:
            layer = (fit(other) if len(other) else fit.start) if fit else None
            found = cls._predict(with_layer(network, layer), own, macro)
            return replace(found, layers=(layer,) if layer else ())

        plain, *rivals = (HeldOut.join([predict(fit, *pair) for pair in pairs]) for fit in fits)
        return replace(plain, rivals=tuple(rivals))

    @classmethod
    def _predict(cls, network: Scorer, sample: Batch, macro: bool) -> Self:
        task, parts = network.task, []
        if _items_are_groups(network):
            own = np.where(sample.item_labels == UNKNOWN, sample.labels, sample.item_labels)
            sample = replace(sample, item_labels=own)
        for batch in sample.pieces(len(network.topics)):
            inference = network.infer(batch, bool((batch.item_labels != UNKNOWN).any()))
            outputs = {"groups": inference.labels, "items": inference.items}
            levels = {
                level: (task.summarise(values[known]), targets)
                for level, (known, targets) in labels_of(batch).items()
                if (values := outputs[level]) is not None
            }
            owners = batch.group_keys[batch.groups[batch.item_labels != UNKNOWN]]
            weights: dict[Level, Array] = {
                "groups": batch.joined().importance,
                "items": batch.importance,
            }
            importance = {
                level: weights[level][known] for level, (known, _) in labels_of(batch).items()
            }
            small, alone = SmallGroups.predict(network, batch), _right_alone(network, batch)
            parts.append(cls(task, macro, levels, small, owners, importance, alone))
        return cls.join(parts)

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        """The predictions of several parts, one after the other."""
        levels = {}
        for level in sorted({level for part in parts for level in part.levels}):
            summaries, targets = zip(
                *(p.levels[level] for p in parts if level in p.levels), strict=True
            )
            levels[level] = np.concatenate(summaries), np.concatenate(targets)
        small = sum((part.small for part in parts), SmallGroups())
        owners = np.concatenate([part.owners for part in parts])
        importance = {
            level: np.concatenate([p.importance[level] for p in parts if level in p.levels])
            for level in levels
        }
        alone, layers = np.concatenate([p.alone for p in parts]), sum((p.layers for p in parts), ())
        rivals = tuple(
            HeldOut.join([p.rivals[n] if n < len(p.rivals) else p for p in parts])
            for n in range(max(len(p.rivals) for p in parts))
        )
        rest = small, owners, importance, alone, layers, rivals
        return cls(parts[0].task, parts[0].macro, levels, *rest)

    def best(self) -> "HeldOut":
        """These predictions, unless those of a rival are better."""
        return (
            max([self, *self.rivals], key=lambda each: each.scores(0)[0]) if self.rivals else self
        )

    @property
    def layer(self) -> GroupLayer | None:
        """The group layer for new rows, if these predictions were made with any."""
        return GroupLayer.mean(list(self.layers)) if self.layers else None

    def picks(self, level: Level, times: int = 1) -> Array:
        """The places of a level's predictions, each as often as its weight says, `times` over."""
        weights = self.importance[level].astype(float)
        if not np.ptp(weights):
            return np.arange(len(weights))
        count = times * len(weights)
        return np.asarray(
            weights.cumsum().searchsorted((np.arange(count) + 0.5) / count * weights.sum())
        )

    @property
    def level(self) -> Level:
        """The level whose figures are shown: groups, unless only items have labels."""
        return next(iter(self.levels))

    def __len__(self) -> int:
        return len(self.levels[self.level][1]) if self.levels else 0

    def answers(self, level: Level) -> tuple[Array, Array]:
        """The model's answers, and the targets."""
        return self.task.answers(*self.levels[level], self.macro), self.levels[level][1]

    def scores(self, resamples: int) -> Array:
        """The figure that tuning aims at, and then its value in each of some bootstrap resamples.

        Every model meets the same resamples. Where items have labels too, both levels count.
        """
        metric = "macro_f1" if self.macro else self.task.METRIC
        by_level = []
        for level in self.levels:
            (answers, targets), places = self.answers(level), self.picks(level, FINE_PICKS)
            draws = np.random.default_rng(0).integers(len(places), size=(resamples, len(targets)))
            picks = [places, *places[draws]]
            by_level.append([self.task.scores(answers[p], targets[p])[metric] for p in picks])
        return np.asarray(np.mean(by_level, 0))

    def as_if_refitted(self, job: TrainingJob, share: float) -> Self:
        """The predictions of a model that has learned from the `share` that was held out too.

        On single rows, the odds of its likeliest class rise nearly in proportion to its labels,
        which is much faster than its accuracy does. Nothing changes if labels are spread, since
        most of what such a model learns from was never held out.
        """
        if job.stats.task != "multiclass" or not job.stats.rows_are_groups or job.add_labels:
            return self
        factor, levels = (1 - share) ** -_ODDS_EXPONENT, {}
        for level, (summaries, targets) in self.levels.items():
            answers, p, *rest = summaries.T
            surer = factor * p / (factor * p + 1 - p)
            levels[level] = np.column_stack([answers, surer, *rest]), targets
        return replace(self, levels=levels)

    def calibration(self) -> Calibration:
        """The tag thresholds and confidence curves that fit these predictions."""
        fit, curves = Calibration(), self.small.curves()
        if "groups" in self.levels:
            summaries, targets = (v[self.picks("groups")] for v in self.levels["groups"])
            fit = self.task.calibrate(summaries, targets, self.macro)
        if "items" in self.levels:
            summaries, targets, owners = (
                v[self.picks("items")] for v in (*self.levels["items"], self.owners)
            )
            curves["items"] = fit_curve(summaries[:, 1], summaries[:, 0] == targets, owners)
        fit = fit.model_copy(update=curves)
        own = {level: curve for level in self.levels if (curve := getattr(fit, level))}
        parents = {level: self._backoff(level, own[level]) for level in own if self.task.parents}
        return fit.model_copy(update={"parents": parents})

    def _backoff(self, level: Level, curve: CalibrationCurve) -> Backoff:
        summaries, targets = (v[self.picks(level)] for v in self.levels[level])
        answers, parents = summaries[:, 0].astype(int), self.task.parents
        above = topic_parents(parents, max(len(parents), answers.max() + 1))
        outcomes = answers == targets, above[answers] == above[targets]
        return Backoff.fit(curve(summaries[:, 1]), summaries[:, 2], *outcomes)


def _right_alone(network: Scorer, batch: Batch) -> Array:
    """Whether each row's own logits give its label or, if no item has one, that of its group."""
    if not can_have_layer(network.trained if isinstance(network, LayeredScorer) else network):
        return np.zeros(0)
    labels = batch.item_labels if network.stats.labelled_items else batch.labels[batch.groups]
    return np.asarray((network.row_outputs(batch).argmax(1) == labels)[labels != UNKNOWN])


def _items_are_groups(network: Scorer) -> bool:
    """Whether each group is one item, so that its class is that item's too."""
    stats = network.stats
    is_alone = stats.rows_are_groups and not stats.words_are_items
    return is_alone and stats.task == "multiclass" and network.LABELS_ARE_TOPICS


def labels_of(batch: Batch) -> dict[Level, tuple[Array, Array]]:
    """For each level that has labels in a batch, a mask of those that have, and their targets."""
    groups, items = batch.labels != UNKNOWN, batch.item_labels != UNKNOWN
    levels: dict[Level, tuple[Array, Array]] = {
        "groups": (groups, batch.targets[groups]),
        "items": (items, batch.item_labels[items]),
    }
    return {level: pair for level, pair in levels.items() if pair[0].any()}
