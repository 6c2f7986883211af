"""The sample of groups on which a report tests the model, and draws its maps."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from scaleda.arrays.dense import Array
from scaleda.artifact.saved_model import SavedModel
from scaleda.batching.batch import Batch
from scaleda.batching.source import DataSource
from scaleda.engine import Engine
from scaleda.evaluation.counts import EvaluationCounts, count_batch
from scaleda.evaluation.scope import Scope
from scaleda.inference.options import ScoreOptions
from scaleda.inference.predictor import Predictor, ScoredBatch
from scaleda.inference.sources import SampleSource
from scaleda.report.mistakes import Mistake, Mistakes

_ROWS, _POINTS = 100_000, 1200
_PASSAGES, _PASSAGE_WORDS, _PASSAGE_TOPICS = 4, 70, 2


@dataclass(frozen=True)
class Point:
    """One group on the report's map, with its label, the model's answer and its topic shares."""

    id: str
    text: str
    truth: Any
    answer: Any
    shares: Array


@dataclass(frozen=True)
class Passage:
    """A text as the model read it. Each line of weights is scaled so that its largest is 1."""

    point: Point
    words: list[str]
    weights: list[float]
    by_topic: dict[int, list[float]]


@dataclass(frozen=True)
class ReportSample:
    """The evaluation counts, mistakes, map points and example texts that a report shows."""

    scope: Scope
    counts: EvaluationCounts
    mistakes: dict[str, list[Mistake]]
    points: list[Point]
    passages: list[Passage]
    is_model_labelled: bool

    @classmethod
    def draw(cls, model: SavedModel, source: DataSource) -> Self:
        """Score a sample of the groups that are fair to test the model on."""
        scope = Scope.unseen(model, source.dataset, source.label_files, Engine())
        mistakes = Mistakes(model, source.dataset.manifest.columns)
        predictor = Predictor(model, ScoreOptions(top=1))
        counts, keyed, passages = EvaluationCounts(), list[tuple[int, Point]](), list[Passage]()
        for scored in predictor.score(
            SampleSource(replace(source, dataset=scope.dataset), scope.split, _ROWS)
        ):
            if (batch := scored.batch).continues:  # its first piece stands for a very large group
                continue
            counts += count_batch(model, scored)
            mistakes.add(scored)
            chosen = np.argsort(batch.group_keys)[:_POINTS].tolist()  # keys are random
            points = [_point(model, scored, group) for group in chosen]
            keyed += zip(batch.group_keys[chosen].tolist(), points, strict=True)
            keyed = sorted(keyed, key=lambda pair: pair[0])[:_POINTS]
            if model.max_words and not passages:
                misfit = abs(batch.group_words.lengths[chosen] - _PASSAGE_WORDS)
                fitting = np.argsort(misfit, kind="stable")[:_PASSAGES].tolist()
                passages = [_passage(model, batch, chosen[i], points[i]) for i in fitting]
        points, passages = [point for _, point in keyed], [p for p in passages if p.words]
        by_model = source.label_files.are_model_labelled
        return cls(scope, counts, mistakes.commonest(), points, passages, by_model)

    def without_rows(self) -> Self:
        """The same figures and maps, with no row's text, picture or id."""
        mistakes = {
            level: [replace(mistake, quotes=[]) for mistake in own]
            for level, own in self.mistakes.items()
        }
        points = [replace(point, id="", text="") for point in self.points]
        return replace(self, mistakes=mistakes, points=points, passages=[])


def _point(model: SavedModel, scored: ScoredBatch, group: int) -> Point:
    first, columns = int(scored.batch.offsets[group]), model.manifest.columns
    name, truth = (scored.rows[column][first].as_py() for column in ("group_id", "label"))
    text = columns.preview(scored.rows, first).get("text", "") if model.vocabulary else ""
    answer, shares = scored.scores.groups["label"][group].as_py(), scored.inference.shares[group]
    return Point(name, text[:100], truth, answer, shares.copy())


def _passage(model: SavedModel, batch: Batch, group: int, point: Point) -> Passage:
    assert model.vocabulary is not None
    attention = model.scorer.attend(batch.take(np.array([group])))
    shown = slice(2 * _PASSAGE_WORDS)

    def scaled(weights: Array) -> list[float]:
        return list(abs(weights[shown]) / abs(weights).max(initial=1e-30))

    topics = np.argsort(-point.shares)[:_PASSAGE_TOPICS].tolist()
    return Passage(
        point,
        model.vocabulary.words.take(attention.words.values[shown]).to_pylist(),
        scaled(attention.weights),
        {topic: scaled(attention.by_topic[:, topic]) for topic in topics},
    )
