from functools import reduce

import numpy as np
import pytest

import scaleda
from scaleda.batching.source import DataSource
from scaleda.dataset.splits import EVERYTHING
from scaleda.engine import Engine
from scaleda.estimators.base import saved_model
from scaleda.evaluation.comparison import Comparison, Resampler, add_sums
from scaleda.inference.pipeline import score_dataset
from scaleda.inference.predictor import Predictor
from tests.corpora import reviews, tweets
from tests.support import make_dataset

TWEETS = {"text": "text", "group": "author", "id": "id"}
REVIEWS = {"text": "text", "id": "id"}


def compare(models, dataset, metric, level):
    sink, sums = Resampler(saved_model(models[0]).task, metric, level), []
    for model in map(saved_model, models):
        by_shard = score_dataset(
            Predictor(model), DataSource(dataset, model.featuriser), sink, Engine()
        )
        sums.append(reduce(add_sums, by_shard))
    return Comparison.of(sink, EVERYTHING, *sums)


@pytest.mark.parametrize(
    ("metric", "level", "label"),
    [
        ("accuracy", "groups", "topic"),
        ("accuracy", "items", "topic"),
        ("nmi", "groups", "topic"),
        ("micro_f1", "groups", "tags"),
        ("r2", "groups", "rating"),
    ],
)
def test_the_figures_are_evaluates_and_a_model_never_beats_itself(
    metric, level, label, tweet_model, tmp_path
):
    model, new, columns = (
        tweet_model,
        tweets(60, seed=1, purity=0.3),
        TWEETS | {"item_label": "own_topic"},
    )
    if label != "topic":
        model = scaleda.TAM(4, epochs=1, folds=0, word_dimensions=8).fit(
            reviews(), **REVIEWS, label=label
        )
        new, columns = reviews(60, seed=1), REVIEWS
    result = compare(
        [model, model], make_dataset(new, tmp_path, 3, **columns, label=label), metric, level
    )
    figures = model.evaluate(new, **columns)[level]
    assert (result.champion, result.labelled) == (
        pytest.approx(figures[metric]),
        figures["labelled"],
    )
    assert result.lower_bound == result.upper_bound == 0


def test_the_interval_is_that_of_the_paired_differences_whatever_the_shards(tweet_model, tmp_path):
    frame = tweets().to_pandas().replace({"topic": {"space": "cooking"}})
    worse = scaleda.LogisticLDA(epochs=3, folds=0).fit(frame, **TWEETS, label="topic")
    new = tweets(400, seed=1, purity=0.5)
    one, seven = (
        compare(
            [tweet_model, worse],
            make_dataset(new, tmp_path, shards, **TWEETS, label="topic"),
            "accuracy",
            "groups",
        )
        for shards in (1, 7)
    )
    assert one == seven
    truth = new.to_pandas().groupby("author", sort=False).topic.first().to_numpy()
    old, young = (m.assign(new).groups["label"].to_numpy() == truth for m in (tweet_model, worse))
    gains = young.astype(float) - old
    expected = gains.mean() + np.array([-1.96, 1.96]) * gains.std() / 20
    np.testing.assert_allclose([one.lower_bound, one.upper_bound], expected, atol=0.008)
