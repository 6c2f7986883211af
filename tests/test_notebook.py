"""scikit-learn's conventions, and what a notebook shows."""

import html

import matplotlib
import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import scaleda
from tests.corpora import TOPICS, documents, pins, tweets
from tests.report.pages import MARKUP, dated_tweets

matplotlib.use("agg")


def quick(**settings):
    return scaleda.LogisticLDA(folds=0, **settings)


def test_a_frame_of_texts_needs_no_names_and_random_state_is_the_seed():
    frame = documents().to_pandas()
    first, same, other = (
        quick(**seed).fit(frame[["text"]], frame[["topic"]]).predict_proba(frame[["text"]])
        for seed in ({"random_state": 1}, {"seed": 1}, {"random_state": 2})
    )
    assert (first == same).all()
    assert (first != other).any()
    matrix = frame[["text"]].to_numpy()
    assert quick().fit(matrix, frame.topic).score(matrix, frame.topic) > 0.95


def test_numeric_columns_are_one_vector(cli, tmp_path):
    table = pins(40)
    matrix, y = np.stack(table["vector"].to_numpy()), table["own_topic"].to_pylist()
    frame = pd.DataFrame(matrix).add_prefix("x")
    model = quick().fit(frame, y)
    assert model.n_features_in_ == matrix.shape[1]
    assert model.score(frame, y) > 0.95
    assert (model.predict(frame[frame.columns[::-1]]) == model.predict(matrix)).all()
    model.save(tmp_path / "model")
    frame.to_csv(tmp_path / "rows.csv")
    cli("score", tmp_path / "model", tmp_path / "rows.csv", "--out", tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv").label.tolist() == model.predict(matrix).tolist()


def test_a_y_that_differs_within_groups_labels_the_items():
    frame = tweets(60, purity=0.5).to_pandas()
    for model in (
        quick().fit(frame[["text", "author"]], frame.own_topic, group="author"),
        quick().fit(frame.text, frame.own_topic, group=frame.author),
    ):
        assert model.columns_["item_label"] == "y"
        assert model.score(frame, frame.own_topic, group=frame.author) > 0.9
        assert (
            model.evaluate(frame, frame.own_topic, seen=True, group="author")["items"]["accuracy"]
            > 0.9
        )
    assert model.score(frame[["text"]], frame.own_topic) > 0.9  # each row alone
    assert quick().fit(frame, frame.topic, text="text", group="author").columns_["label"] == "y"


def test_class_weight_and_sample_weight_move_the_doubtful_rows():
    random = np.random.default_rng(0)
    y = random.random(600) < 0.15
    x = random.normal(size=(600, 3)) + y[:, None] * 0.7

    def found(weights=None, **settings):
        return quick(**settings).fit(x, y, sample_weight=weights).predict(x).mean()

    assert found(class_weight={True: 6}) == found(np.where(y, 6, 1)) > found() + 0.1
    assert found(class_weight="balanced") > found() + 0.05
    with pytest.raises(scaleda.ScaledaError, match="names 'yes', which no row has"):
        found(class_weight={"yes": 2})


def test_the_decision_function_agrees_with_predict():
    frame = documents().to_pandas()
    model = quick().fit(frame.text, frame.topic).set_output(transform="pandas")
    assert (model.classes_[model.decision_function(frame.text).argmax(1)] == frame.topic).all()
    assert list(model.transform(frame.text)) == TOPICS
    assert model.predict(frame.text).tolist() == frame.topic.tolist()
    is_space = frame.topic == "space"
    assert ((quick().fit(frame.text, is_space).decision_function(frame.text) > 0) == is_space).all()


@pytest.mark.parametrize("column", ["text", ["text"]])
def test_a_column_transformer_discovers_topics_whatever_y_it_passes(column):
    frame = documents().to_pandas().set_index("id", drop=False)[::-1]
    y, steps = frame.topic == "space", make_column_transformer((scaleda.LogisticLDA(4), column))
    pipeline = make_pipeline(steps, LogisticRegression()).set_output(transform="pandas")
    assert pipeline.fit(frame, y).score(frame, y) > 0.95
    features = steps.transform(frame)
    assert list(features) == [f"logisticlda__t{n}" for n in range(4)]
    assert features.index.equals(frame.index)


@pytest.mark.parametrize(
    ("call", "argument"),
    [
        (lambda rows: quick().fit(rows, text="text", item_label="topic"), "`item_label`"),
        (lambda rows: quick().fit(rows, text="text", order="id"), "needs `group`"),
        (lambda rows: scaleda.TAM().fit(rows, text="text", sample_weight="id"), "`sample_weight`"),
    ],
)
def test_errors_name_arguments_and_no_flags(call, argument):
    with pytest.raises(scaleda.ScaledaError, match=argument) as error:
        call(tweets(4))
    assert "--" not in str(error.value)


def test_a_model_and_its_report_display_with_the_users_text_as_text(tweet_model, tmp_path):
    model = tweet_model.rename_topic("space", MARKUP)
    shown = model._repr_mimebundle_()["text/html"]
    assert "rocket" in shown
    assert "<script" not in shown
    assert "sk-container" in quick()._repr_html_()
    report = model.report(dated_tweets(24), by="side")
    assert "By side" in report.html
    assert f'sandbox="allow-scripts" srcdoc="{html.escape(report.html)}"' in report._repr_html_()
    report.save(tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text() == report.html


def test_the_plots_show_the_figures(tweet_model):
    model, rows = tweet_model.rename_topic("space", r"$\\bad{$"), dated_tweets(60)
    rows.loc[rows.author == "g0", "topic"] = "space"
    bars, expected = model.plot_shares(rows, by="side"), model.shares(rows, by="side")
    assert sorted(bar.get_width() for bar in bars.patches) == pytest.approx(sorted(expected.share))
    assert [text.get_text() for text in bars.get_legend().get_texts()] == ["right", "left"]
    lines = model.plot_shares(rows, period="month", date_column="sent", top=2)
    assert [len(line.get_ydata()) for line in lines.lines] == [3, 3]
    matrix, measured = model.plot_confusion(rows), model.evaluate(rows)["groups"]
    assert sum(int(text.get_text()) for text in matrix.texts) == measured["labelled"]
    curve = model.plot_precision(rows)
    assert curve.lines[0].get_xydata()[-1] == pytest.approx([1, measured["accuracy"]])
    for axes in (bars, lines, matrix, curve, model.plot_shares(rows)):
        axes.figure.canvas.draw()
        matplotlib.pyplot.close(axes.figure)


_OWN_WORDS = "It is refused, but in scaleda's words."
_FLOAT32 = "It holds to the digits of float32, as tests/models/test_contract.py shows."
NOT_APPLICABLE = {
    **dict.fromkeys(
        """check_n_features_in_after_fitting check_complex_data check_estimators_empty_data_messages
        check_classifiers_one_label check_fit2d_1sample check_fit2d_predict1d
        check_classifier_data_not_an_array check_transformer_data_not_an_array""".split(),
        _OWN_WORDS,
    ),
    "check_classifiers_regression_target": "Numbers as labels make it a regressor.",
    "check_supervised_y_2d": "A column of labels is taken without a warning.",
    "check_fit1d": "One dimension is the usual form of texts.",
    "check_methods_sample_order_invariance": _FLOAT32,
    "check_methods_subset_invariance": _FLOAT32,
}


def test_scikit_learns_own_checks_pass():
    results = check_estimator(quick(), expected_failed_checks=NOT_APPLICABLE, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) >= 45
