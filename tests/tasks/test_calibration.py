import numpy as np
import pytest

import scaleda
from scaleda.tasks.calibration import TagThresholds
from scaleda.tasks.curve import CalibrationCurve
from tests.corpora import TOPICS, tweets
from tests.support import write


def test_thresholds_move_to_where_the_tags_begin():
    probabilities = np.random.default_rng(0).random((5000, 3))
    rule = TagThresholds.fit(probabilities, probabilities > [0.2, 0.3, 0.8])
    np.testing.assert_allclose(rule.thresholds, [0.2, 0.3, 0.8], atol=0.11)
    assert not rule.at_least_one


def test_a_group_gets_its_likeliest_tag_only_where_every_group_had_one():
    probabilities = np.array([[0.1, 0.3], [0.9, 0.6]])
    assert TagThresholds().choose(probabilities).tolist() == [[False, False], [True, True]]
    assert TagThresholds(at_least_one=True).choose(probabilities).tolist() == [
        [False, True],
        [True, True],
    ]


@pytest.mark.parametrize("power", [0.5, 1, 3])
def test_a_curve_recovers_how_often_answers_are_right(power):
    random = np.random.default_rng(0)
    raw = random.uniform(0.2, 1, 20_000)
    is_right = random.random(len(raw)) < raw**power
    curve = CalibrationCurve.fit(raw, is_right)
    np.testing.assert_allclose(curve(raw), raw**power, atol=0.03)
    kept = curve(raw) >= curve.threshold(0.9)
    assert 0.9 <= is_right[kept].mean() < 0.93


def test_a_curve_levels_off_where_noisy_labels_allow_no_more():
    random = np.random.default_rng(0)
    raw = random.uniform(0.2, 1, 20_000)
    truth = 0.8 / (1 + np.exp(-15 * (raw - 0.4)))
    curve = CalibrationCurve.fit(raw, random.random(len(raw)) < truth)
    np.testing.assert_allclose(curve(raw), truth, atol=0.03)


def test_a_few_answers_that_are_all_right_do_not_make_a_certainty():
    assert (
        0.9 < CalibrationCurve.fit(np.full(25, 0.99), np.ones(25, bool))(np.array([0.99]))[0] < 0.99
    )


def noisy_tweets(groups, seed):
    """A quarter of the labels of groups and items are drawn anew."""
    frame, random = tweets(groups, seed, size=4).to_pandas(), np.random.default_rng(seed)
    drawn = {
        name: random.choice(TOPICS) for name in frame.author.unique() if random.random() < 0.25
    }
    own = np.where(
        random.random(len(frame)) < 0.25, random.choice(TOPICS, len(frame)), frame.own_topic
    )
    return frame.assign(topic=frame.author.map(drawn).fillna(frame.topic), own_topic=own)


def test_confidence_is_calibrated_and_doubt_keeps_the_best_guess(caplog):
    model = scaleda.LogisticLDA(word_dimensions=16, epochs=3, validation=0.4, refit=False)
    model.fit(
        noisy_tweets(1500, 0), text="text", group="author", label="topic", item_label="own_topic"
    )
    new = noisy_tweets(6000, 1)  # with 1,500, chance alone makes an error of 0.03
    figures = model.evaluate(new)
    assert figures["groups"]["ece"] < 0.05
    assert figures["items"]["ece"] < 0.05
    plain, marked = model.assign(new).items, model.assign(new, min_confidence=0.7).items
    assert marked.topic.equals(plain.topic)
    assert (
        (marked.status == "low_confidence") == ((plain.confidence < 0.7) & (plain.status == "ok"))
    ).all()
    assert 0 < (marked.status == "low_confidence").mean() < 1
    sure = model.assign(new, precision=0.77).items.status == "ok"
    assert 0.77 <= (plain.topic == new.own_topic)[sure].mean() < 0.83
    caplog.clear()
    assert not (model.assign(new[:50], precision=0.99).items.status == "ok").any()
    assert "even the surest items" in caplog.text


def test_with_no_labels_to_calibrate_on_it_says_so(cli, tmp_path):
    model = scaleda.LogisticLDA(epochs=1, folds=0).fit(
        tweets(20), text="text", group="author", label="topic"
    )
    model.save(tmp_path / "model")
    command = [
        "score",
        tmp_path / "model",
        write(tweets(5), tmp_path / "r.parquet"),
        "--out",
        tmp_path / "s",
    ]
    assert "cannot aim at a precision" in cli(*command, "--precision", 0.9, status=2).err
    assert "between 0 and 1" in cli(*command, "--min-confidence", 90, status=2).err
    assert "too few labels of groups and items" in cli(*command, "--min-confidence", 0.9).err


@pytest.mark.parametrize(("answers", "group_size"), [(200, 1), (1000, 1), (1000, 10)])
def test_a_precision_holds_in_nine_runs_of_ten(answers, group_size):
    """The answers of a group are all right or all wrong."""
    random, new, precisions = np.random.default_rng(0), np.linspace(0.2, 1, 1000), []
    for _ in range(100):
        raw, groups = (
            random.uniform(0.2, 1, answers // group_size),
            np.arange(answers) // group_size,
        )
        is_right = random.random(len(raw)) < raw
        curve = CalibrationCurve.fit(raw[groups], is_right[groups], groups)
        passed = new[curve(new) >= curve.threshold(0.8)]
        precisions.append(passed.mean() if len(passed) else 1)
    assert np.mean(np.array(precisions) >= 0.8) >= 0.86  # 100 runs have a standard error of 0.03
    assert np.median(precisions) < 0.88
