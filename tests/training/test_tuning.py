import json
import re
from unittest.mock import Mock

import numpy as np
import pytest

import scaleda
from scaleda.estimators.base import saved_model
from scaleda.training.distributed import Communicator
from scaleda.training.tuning import survivors
from tests.corpora import TOPICS, documents, reviews, sentence
from tests.support import flags, make_dataset, prepare, write

COLUMNS = flags(text="text", label="topic")


def requests(count=120, seed=0):
    """Texts so short that some cannot be told apart."""
    random = np.random.default_rng(seed)
    topics = [TOPICS[number % len(TOPICS)] for number in range(count)]
    texts = [f"{sentence(random, topic, 2)} n{seed}x{n}" for n, topic in enumerate(topics)]
    return documents(count).drop_columns("text").append_column("text", [texts])


def test_clear_losers_drop_out_and_the_first_wins_a_near_tie():
    noise = np.random.default_rng(0).normal(0, 0.01, (4, 41)) * (np.arange(41) > 0)
    scores = dict(enumerate(np.array([[0.8], [0.802], [0.7], [0.79]]) + noise))
    assert survivors(scores, is_final=False) == [0, 1]
    assert survivors(scores, is_final=True) == [0]
    assert survivors(scores | {3: scores[3] + 0.1}, is_final=False) == [3]


def test_the_users_labels_choose_between_candidates(monkeypatch):
    learns_nothing = {"ngrams": True, "learning_rate": 0, "word_learning_rate": 0}
    listed = [learns_nothing, {"ngrams": True}]
    monkeypatch.setattr("scaleda.models.logistic_lda.model.candidates", lambda *_: listed)
    model = scaleda.LogisticLDA().fit(requests(), text="text", label="topic")
    assert model.best_params_ == {"ngrams": True}
    assert model.score(requests(seed=1)) > 0.8


def test_what_the_user_sets_is_never_tuned(tmp_path):
    dataset = make_dataset(requests(), tmp_path, text="text", label="topic")
    given = {"ngrams": True, "word_learning_rate": 0.123, "margin": 1.0}
    candidates = prepare(dataset, **given).candidates
    assert 1 < len(candidates) < len(prepare(dataset).candidates)
    assert all(given.items() <= candidate.settings.items() for candidate in candidates)
    assert len(prepare(dataset, tune=False).candidates) == 1


def test_the_printed_settings_give_the_same_model_beside_two_baselines(cli, tmp_path):
    command = ["train", "logistic-lda", write(requests(), tmp_path / "rows.parquet"), *COLUMNS]
    said = cli(*command, "--no-track", "--out", tmp_path / "tuned").err
    figures = dict(
        re.findall(r"(this model|linear baseline|commonest label) +accuracy (\S+),", said)
    )
    assert "By cross-validation on 120 groups" in said
    assert float(figures.pop("commonest label")) == 0.25
    assert [0.7 < float(figure) < 1 for figure in figures.values()] == [True, True]

    chosen = re.search("To fix its choice, set: (.*)", said)[1].split()
    assert "Tuning" not in cli(*command, *chosen, "--no-track", "--out", tmp_path / "fixed").err
    tuned, fixed = (scaleda.load(tmp_path / name) for name in ("tuned", "fixed"))
    np.testing.assert_array_equal(*(m.transform(requests(seed=1)) for m in (tuned, fixed)))


def tune(tuner):
    return tuner.run(Communicator.current(), lambda progress: None)[0]


def test_two_workers_choose_as_one_does(on_two_workers, tmp_path):
    tuner = prepare(make_dataset(requests(), tmp_path, text="text", label="topic"))
    first, second = on_two_workers(tune, tuner)
    assert first == tune(tuner)
    assert (second.settings, second.trials) == (first.settings, first.trials)
    assert len(first.trials) > 2


def test_an_interrupted_run_does_not_tune_again(cli, tmp_path, monkeypatch):
    command = ["train", "logistic-lda", write(requests(), tmp_path / "rows.parquet"), *COLUMNS]
    with monkeypatch.context() as patch:
        patch.setattr("scaleda.recipes.targets.describe", Mock(side_effect=KeyboardInterrupt))
        cli(*command, "--no-track", status=130)
    monkeypatch.delattr("scaleda.training.tuning.Folds")
    assert "Tuning compared" in cli(*command, "--no-track").err


def test_confidence_is_calibrated_from_100_labels():
    model = scaleda.LogisticLDA().fit(requests(100), text="text", label="topic")
    new = requests(1000, seed=1)
    groups = model.assign(new).groups.to_pandas()
    assert saved_model(model).manifest.calibration.groups.count == 100
    assert abs(groups.confidence.mean() - (groups.label == new["topic"].to_pylist()).mean()) < 0.06


def test_labels_that_the_texts_do_not_explain_are_called_useless(caplog):
    texts = [f"text {a}{b}" for a in "abcdef" for b in "abcdefghij"]
    model = scaleda.LogisticLDA(tune=False).fit(texts, ["a", "a", "b"] * 20)
    assert model.validation_["constant"]["accuracy"] == pytest.approx(2 / 3)
    assert "probably useless" in caplog.text


def test_training_rows_are_never_shown_as_a_test(cli, tmp_path):
    model = scaleda.LogisticLDA(tune=False).fit(requests(), text="text", label="topic")
    model.save(folder := tmp_path / "model")
    held_out = f"{model.validation_['model']['accuracy']:.4f}"
    some = write(requests()[30:90].select(["text", "topic"]), tmp_path / "some.parquet")
    outcome = cli("evaluate", folder, some)
    said = outcome.out
    assert "these 60 rows, so they are no test" in outcome.err
    assert re.search(r"accuracy (\S+),", said)[1] == held_out
    assert json.loads(cli("evaluate", folder, some, "--json").out)["scope"] == "training"
    cli("report", folder, some, "--out", tmp_path / "report.html")
    assert "no test" in (tmp_path / "report.html").read_text()
    assert model.evaluate(requests(seed=1))["scope"] == "all"


@pytest.mark.parametrize(
    ("columns", "settings", "chosen"),
    [
        ({"label": "tags"}, [], "logistic-lda, for labels that are tags"),
        ({"label": "rating"}, [], "logistic-lda, for labels that are numbers"),
        ({"label": "rating"}, ["topics=3", "epochs=1"], "tam, for labels that are numbers"),
        ({}, ["topics=3"], "logistic-lda, for discovering topics"),
    ],
    ids=str,
)
def test_auto_says_which_model_it_chose(columns, settings, chosen, cli, tmp_path):
    rows = write(reviews(60), tmp_path / "rows.parquet")
    words = [*flags(text="text", **columns), *settings, "folds=2", "--no-track"]
    assert f"Chose the model {chosen}." in cli("train", "auto", rows, *words).err


def test_auto_lets_both_models_compete_on_many_long_texts(tmp_path, monkeypatch):
    monkeypatch.setattr("scaleda.recipes.plan.TAM_LABELS", 50)
    rows = reviews(60).to_pandas().assign(text=lambda rows: (rows.text + " ") * 4)
    model = scaleda.Auto(folds=2, epochs=2).fit(rows, text="text", label="rating")
    assert {trial.model for trial in saved_model(model).manifest.trials} == {"logistic-lda", "tam"}
    model.save(tmp_path)
    assert model.model_ == scaleda.load(tmp_path)._MODEL


def test_among_equal_classes_the_constant_baseline_is_one_of_them():
    """The commonest class of a fold's training rows would be the one that it holds out least."""
    model = scaleda.LogisticLDA().fit(documents(24), text="text", label="topic")
    assert model.validation_["constant"]["accuracy"] == pytest.approx(1 / 4)
