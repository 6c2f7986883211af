import json
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import scaleda
from scaleda.estimators.base import saved_model
from scaleda.training.optimiser import Optimiser
from tests.corpora import documents, tweets
from tests.support import flags, read_scores, write

COLUMNS = flags(text="text", group="author", id="id")
QUICK = [
    "epochs=4",
    "folds=0",
    "batch_items=50",
    "word_dimensions=16",
    "learning_rate=0.03",
    "--no-track",
]


@pytest.fixture
def rows(tmp_path):
    return write(tweets(seed=3), tmp_path / "rows.parquet")


def test_help_imports_nothing_heavy():
    program = """
import sys
from scaleda.cli import main
try:
    main(["train", "--help"])
except SystemExit:
    assert not {"torch", "pandas", "sklearn", "ray", "pyspark", "mlflow"} & set(sys.modules)
"""
    printed = subprocess.run(
        [sys.executable, "-c", program], check=True, capture_output=True, text=True
    )
    assert "--register" in printed.stdout


def test_from_a_csv_to_scores(cli, tmp_path):
    pyarrow.csv.write_csv(tweets(), tmp_path / "train.csv")
    trained = cli(
        "train", "logistic-lda", tmp_path / "train.csv", *COLUMNS, "--label", "topic", *QUICK
    )
    model = trained.out.strip()
    assert "Epoch 4/4" in trained.err

    new = tweets(10, seed=1)
    cli(
        "score",
        model,
        write(new, tmp_path / "new.parquet"),
        "--out",
        tmp_path / "out",
        "--keep",
        "topic,text",
        "--top",
        "all",
    )
    items, groups = read_scores(tmp_path / "out", "items"), read_scores(tmp_path / "out", "groups")
    assert items.column_names == [
        *("item_id", "group_id", "topic", "confidence", "topics", "status", "input_topic", "text"),
        "novelty",
    ]
    assert groups.column_names == [
        *("group_id", "n_items", "label", "confidence", "topic", "topics", "status", "labels"),
        "novelty",
    ]
    assert items["topics"].type.value_type == pa.struct(
        {"topic": pa.string(), "share": pa.float32()}
    )
    assert items["item_id"].to_pylist() == new["id"].to_pylist()
    assert len(items["topics"][0]) == 4
    assert groups["label"].to_pylist()[:4] == ["baseball", "cooking", "space", "startup"]
    manifest = json.loads((tmp_path / "out/manifest.json").read_text())
    assert (manifest["rows"], manifest["groups"]) == (len(new), 10)
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        "groups",
        "items",
        "manifest.json",
    ]

    assert "garlic" in cli("topics", model).out
    assert json.loads(cli("topics", model, "--json").out) == scaleda.load(model).topics_
    assert "groups: accuracy 1.0000" in cli("evaluate", model, tmp_path / "new.parquet").out


def test_a_documents_words_are_items_only_on_request(cli, tmp_path):
    scaleda.LogisticLDA(epochs=1, folds=0).fit(documents(), text="text", label="topic").save(
        tmp_path / "model"
    )
    rows = write(pa.table({"text": ["orbit orbit garlic"]}), tmp_path / "new.parquet")
    cli("score", tmp_path / "model", rows, "--out", tmp_path / "plain")
    assert not (tmp_path / "plain/items").exists()
    assert read_scores(tmp_path / "plain", "groups").select(
        ["group_id", "n_items"]
    ).to_pylist() == [{"group_id": "new.parquet:0", "n_items": 3}]
    cli("score", tmp_path / "model", rows, "--out", tmp_path / "words", "--words")
    words = (
        read_scores(tmp_path / "words", "items").select(["item_id", "topic", "count"]).to_pydict()
    )
    assert words == {"item_id": ["garlic", "orbit"], "topic": ["cooking", "space"], "count": [1, 2]}


def test_labels_come_back_as_they_went_in_and_an_unseen_one_is_a_miss(cli, tmp_path):
    names = {"baseball": "10", "cooking": "2", "space": "zebra", "startup": "Äpfel"}
    frame = tweets().to_pandas().replace({"topic": names})
    frame.to_csv(tmp_path / "train.csv", index=False)
    cli(
        "train",
        "logistic-lda",
        tmp_path / "train.csv",
        *COLUMNS,
        "--label",
        "topic",
        "--out",
        tmp_path / "m",
        *QUICK,
    )
    test = tweets(8, seed=1, purity=1).to_pandas().replace({"topic": names})
    test.loc[test.author == "g0", "topic"] = "novel"
    test.to_csv(tmp_path / "test.csv", index=False)
    cli("score", tmp_path / "m", tmp_path / "test.csv", "--out", tmp_path / "out")
    assert read_scores(tmp_path / "out", "groups")["label"].to_pylist() == 2 * list(names.values())
    outcome = cli("evaluate", tmp_path / "m", tmp_path / "test.csv", "--json")
    groups = json.loads(outcome.out)["groups"]
    assert (groups["accuracy"], groups["unseen_labels"]) == (7 / 8, ["novel"])
    assert "'novel'" in outcome.err


def test_label_files_join_on_reading_and_strays_are_reported(cli, rows, tmp_path):
    cli("shard", rows, *COLUMNS, "--out", tmp_path / "data")
    labels = tweets(seed=3).to_pandas().groupby("author").topic.first()[::3]
    labels["nobody"] = "Space"
    labels.to_csv(tmp_path / "labels.csv")
    arguments = [tmp_path / "data", "--group-labels", tmp_path / "labels.csv"]
    assert (
        "matched nothing: 'nobody'"
        in cli("train", "logistic-lda", *arguments, "--out", tmp_path / "m", *QUICK).err
    )
    figures = json.loads(cli("evaluate", tmp_path / "m", *arguments, "--seen", "--json").out)
    assert (figures["groups"]["labelled"], figures["groups"]["accuracy"]) == (40, 1)


@pytest.mark.parametrize(
    ("settings", "scope"),
    [
        (["holdout=true"], "holdout"),
        (["validation=0.2", "refit=false"], "validation"),
        ([], "training"),
    ],
)
def test_evaluation_on_the_training_data_says_which_groups_it_used(
    settings, scope, cli, rows, tmp_path
):
    cli(
        "train",
        "logistic-lda",
        rows,
        *COLUMNS,
        "--label",
        "topic",
        "--out",
        tmp_path / "m",
        *QUICK,
        *settings,
    )
    outcome = cli("evaluate", tmp_path / "m", rows, "--item-label", "own_topic", "--json")
    figures = json.loads(outcome.out)
    assert figures["scope"] == scope
    assert (figures["groups"]["count"] < 40) == (scope != "training")
    assert {"training": "no test"}.get(scope, scope) in outcome.err


def test_only_the_same_command_resumes(cli, rows, tmp_path, monkeypatch):
    command = ["train", "logistic-lda", rows, *COLUMNS, "--label", "topic", *QUICK]
    unbroken = cli(*command, "--out", tmp_path / "unbroken").out.strip()
    update = Optimiser.update

    def dying(optimiser, gradient, step, scale):
        if step == 30:
            raise OSError("power cut")
        update(optimiser, gradient, step, scale)

    with monkeypatch.context() as patch:
        patch.setattr(Optimiser, "update", dying)
        cli(*command, "--out", tmp_path / "m", status=2)
    assert "Resuming" not in cli(*command, "seed=1", "--out", tmp_path / "m").err
    assert "--overwrite" in cli(*command, "--out", tmp_path / "m", status=2).err
    assert "Resuming" in cli(*command, "--out", tmp_path / "m", "--overwrite").err
    assert saved_model(tmp_path / "m").fingerprint == saved_model(unbroken).fingerprint
    assert "already holds" in cli(*command, "--out", tmp_path / "m").err
    assert not list((tmp_path / "home/checkpoints").iterdir())


def test_every_row_is_scored_or_rejected(cli, tweet_model_folder, tmp_path):
    (tmp_path / "new.csv").write_text("author,text\na,orbit\n,garlic\nb,bat,extra\nb,\n")
    cli(
        "score",
        tweet_model_folder,
        tmp_path / "new.csv",
        "--out",
        tmp_path / "out",
        "--on-error",
        "skip",
    )
    assert read_scores(tmp_path / "out", "items")["item_id"].to_pylist() == [
        "new.csv:0",
        "new.csv:3",
    ]
    assert pq.read_table(tmp_path / "out/rejected")["row"].to_pylist() == [1, 2]


@pytest.mark.parametrize("command", ["train", "evaluate"])
def test_rows_that_are_rejected_on_the_way_can_be_looked_up(
    command, cli, tweet_model_folder, tmp_path
):
    pyarrow.csv.write_csv(tweets(20), path := tmp_path / "posts.csv")
    path.write_text(path.read_text() + "a,ragged,row,with,many,more,cells\n")
    arguments = {
        "train": ["logistic-lda", path, *COLUMNS, "--label", "topic", *QUICK],
        "evaluate": [tweet_model_folder, path],
    }
    outcome = cli(command, *arguments[command], "--on-error", "skip")
    (folder,) = (tmp_path / "home/rejected").iterdir()
    assert folder.name in outcome.err.replace("\n", "")
    assert pq.read_table(folder)["row"].to_pylist() == [len(tweets(20))]


def test_settings_come_from_defaults_then_yaml_then_pairs(cli, rows, tmp_path):
    (tmp_path / "mine.yaml").write_text("alpha: 0.7\nepochs: 9\nlearning_rate: 1e-2\n")
    cli(
        "train",
        "logistic-lda",
        rows,
        *COLUMNS,
        "--label",
        "topic",
        "--config",
        tmp_path / "mine.yaml",
        "epochs=1",
        "folds=0",
        "--out",
        tmp_path / "m",
        "--no-track",
    )
    settings = scaleda.load(tmp_path / "m").get_params()
    assert [settings[key] for key in ("alpha", "epochs", "learning_rate", "seed")] == [
        0.7,
        1,
        0.01,
        0,
    ]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train logistic-lda {rows} --text text epoch=3 --workers 2", "Did you mean 'epochs'"),
        ("train logistic-lda {rows} --text text alpha=-1", "alpha=-1"),
        ("train logistic {rows} --text text", "Did you mean 'logistic-lda'"),
        ("train logistic-lda {rows} --text text --label topics", "Did you mean 'topic'"),
        ("train logistic-lda {rows} --text text --config nowhere.yaml", "does not exist"),
        ("train logistic-lda {rows} --label topic", "Name the items with --text"),
        ("train logistic-lda epochs=3", "Give a dataset"),
        ("shard nowhere.csv --text text --out {out}", "does not exist"),
        ("shard {rows} --text text --out {rows}", "is a file"),
        ("shard {rows} --text text --out {model}", "holds a scaleda model"),
        ("score {model} {rows} --out {out} --top 0", "whole number"),
        ("score {model} {rows} --out {out} --text text --text topic", "reads 1 --text"),
        ("score {out} {rows} --out {out}", "Expected a scaleda model"),
        ("evaluate {model} {rows} --label {empty}", "No label was found"),
    ],
)
def test_a_mistake_gives_one_plain_message(
    command, message, cli, rows, tweet_model_folder, tmp_path
):
    places = {"rows": rows, "model": tweet_model_folder, "out": tmp_path / "out", "empty": ""}
    outcome = cli(*(word.format(**places) for word in command.split()), status=2)
    assert message in outcome.err
    assert (outcome.out, outcome.err.count("\n")) == ("", 1)


def test_a_glob_of_partitions_is_an_input_and_no_setting(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("date=2026-01-01").mkdir()
    write(tweets(8), "date=2026-01-01/rows.parquet")
    choices = *COLUMNS, "--label", "topic", *QUICK, "hidden=[8]", "stop_words=[a*]"
    for pattern in ("date=2026-*", "date=2026-0[12]-0?/*.parquet"):
        assert scaleda.load(cli("train", "logistic-lda", pattern, *choices).out.strip()).topics_
    assert (
        "date=2027-* holds no file"
        in cli("train", "logistic-lda", "date=2027-*", *choices, status=2).err
    )


def test_control_characters_of_texts_and_labels_never_reach_the_terminal(cli, tmp_path):
    codes = "\x1b]0;title\x07\x9b2J\r!"
    frame = tweets(12).to_pandas().replace({"topic": {"space": f"space{codes}"}})
    frame.assign(text=codes + frame.text).to_parquet(rows := tmp_path / "rows.parquet")
    model = tmp_path / "model"
    outcomes = [
        cli("train", "logistic-lda", rows, *COLUMNS, "--label", "topic", *QUICK, "--out", model),
        cli("topics", "rename", model, "cooking", f"food{codes}"),
        cli("evaluate", model, rows, "--text", codes, status=2),
        *(
            cli(*words, *more)
            for words in (["topics", model], ["evaluate", model, rows])
            for more in ([], ["--json"])
        ),
    ]
    assert not set("\x1b\x07\x9b\r") & set("".join(each.out + each.err for each in outcomes))
    assert r"space\u001b]0" in outcomes[3].out
    assert json.loads(outcomes[4].out) == scaleda.load(model).topics_


@pytest.mark.parametrize("model", ["lda", "gsm"])
def test_a_model_that_only_counts_words_refuses_word_vectors(model, cli, rows, tmp_path):
    (tmp_path / "v.txt").write_text("orbit 1 2\n")
    outcome = cli(
        "train", model, rows, *COLUMNS, "topics=3", f"word_vectors={tmp_path}/v.txt", status=2
    )
    assert "no use for word_vectors" in outcome.err
