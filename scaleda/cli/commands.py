"""The commands: each reads its arguments, calls one step of the pipeline and shows the result."""

import os
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

import scaleda
from scaleda.cli import analysis, labels, operating, show, show_evaluation, topics
from scaleda.cli.console import print_result, say, training_progress
from scaleda.cli.options import (
    Format,
    Inputs,
    Json,
    LabelFileOptions,
    Model,
    OptionalTaxonomy,
    Out,
    OutputOptions,
    Overwrite,
    ReadOptions,
    Register,
    RunOptions,
    Track,
    TrustCode,
    expand_option_groups,
    is_setting,
)
from scaleda.errors import ScaledaError
from scaleda.storage import home
from scaleda.workflows.calibrate import calibrate
from scaleda.workflows.evaluate import evaluate
from scaleda.workflows.models import open_model
from scaleda.workflows.score import ScoreRequest, is_for_file, score, score_to_file
from scaleda.workflows.shard import shard

if TYPE_CHECKING:
    from scaleda.workflows.train import TrainRequest

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print_result(scaleda.__version__)
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Topics for data that comes in groups: an author's tweets, a board's pins, a text's words."""


@app.command()
def demo() -> None:
    """Run the whole pipeline on Spark, Ray and MLflow, with text that needs no download."""
    from scaleda.cli.demo import run_demo

    run_demo()


@app.command("shard")
@expand_option_groups
def shard_command(
    inputs: Inputs,
    reading: ReadOptions,
    out: Annotated[str, Option(metavar="DATASET", help="The folder to write.")],
    engine: Annotated[Literal["local", "spark"], Option(help="This process, or Spark.")] = "local",
    shards: Annotated[int | None, Option(min=1, help="By default, by the input's size.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Group and tokenise rows into a dataset of Arrow shards."""
    tables = reading.input(inputs).tables()
    show.dataset(
        shard(tables, home.output_location(out), engine=engine, shards=shards, overwrite=overwrite)
    )


@app.command()
@expand_option_groups
def train(
    model: Annotated[str, Argument(metavar="MODEL", help="auto, logistic-lda, tam, lda or gsm")],
    words: Annotated[
        list[str],
        Argument(
            metavar="INPUT... [KEY=VALUE...]",
            help="A dataset or files of rows, then settings such as topics=50.",
        ),
    ],
    reading: ReadOptions,
    label_files: LabelFileOptions,
    running: RunOptions,
    out: Out = None,
    register: Register = None,
    config: Annotated[str | None, Option(metavar="FILE", help="Settings in YAML.")] = None,
    seed_words: Annotated[
        str | None, Option(metavar="FILE", help="YAML: some words for each topic.")
    ] = None,
    taxonomy: OptionalTaxonomy = None,
    start_from: Annotated[
        str | None, Option("--from", metavar="MODEL", help="Start from it, and keep its topics.")
    ] = None,
    track: Track = True,
    trust_code: TrustCode = False,
    overwrite: Overwrite = False,
) -> None:
    """Train a model. Running an interrupted command again resumes it."""
    from scaleda.recipes.settings import read_settings
    from scaleda.workflows.train import TrainRequest

    paths, pairs = _paths_and_settings(words)
    rows, settings = reading.input(paths, label_files), read_settings(config, pairs)
    files = {"seed_words": seed_words, "taxonomy": taxonomy}
    settings |= {key: file for key, file in files.items() if file}
    parent = open_model(start_from, trust_code) if start_from else None
    rows = rows.like(parent.model) if parent else rows
    choices = out, register, track, overwrite, parent
    _train(TrainRequest(model, rows, settings, running.chosen, *choices))


@app.command()
@expand_option_groups
def distill(
    model: Model,
    words: Annotated[
        list[str],
        Argument(metavar="INPUT... [KEY=VALUE...]", help="Rows, which need no labels; settings."),
    ],
    reading: ReadOptions,
    running: RunOptions,
    out: Out = None,
    register: Register = None,
    track: Track = True,
    trust_code: TrustCode = False,
    overwrite: Overwrite = False,
) -> None:
    """Teach a fast model, which needs no pretrained network, to answer as MODEL does."""
    from scaleda.recipes.settings import read_settings
    from scaleda.recipes.student import check_teacher
    from scaleda.workflows.train import TrainRequest

    paths, pairs = _paths_and_settings(words)
    teacher = open_model(model, trust_code)
    check_teacher(teacher.model, teacher.name)
    rows = reading.input(paths).like(teacher.model, labels=False)
    choices = running.chosen, out, register, track, overwrite, None, teacher
    _train(TrainRequest(teacher.model.manifest.model, rows, read_settings(None, pairs), *choices))


def _paths_and_settings(words: list[str]) -> tuple[list[str], list[str]]:
    pairs = [word for word in words if is_setting(word)]
    if len(pairs) == len(words):
        raise ScaledaError("Give a dataset or a file of rows to train on.")
    return [word for word in words if word not in pairs], pairs


def _train(request: "TrainRequest") -> None:
    from scaleda.workflows.train import train

    with training_progress() as listener:
        trained = train(request, listener)
    show.trained(trained, is_auto=request.model == "auto")


@app.command("evaluate")
@expand_option_groups
def evaluate_command(
    model: Model,
    inputs: Inputs,
    reading: ReadOptions,
    label_files: LabelFileOptions,
    running: RunOptions,
    precision: Annotated[
        float | None, Option(metavar="P", help="Also measure the rows that pass at this precision.")
    ] = None,
    seen: Annotated[bool, Option("--seen", help="Count the rows that it trained on too.")] = False,
    json: Json = False,
    trust_code: TrustCode = False,
) -> None:
    """Measure a model against labels, and the coherence of its topics."""
    saved, engine = open_model(model, trust_code).model, running.chosen
    with (
        engine.session(),
        reading.input(inputs, label_files).labelled(saved, engine.workers) as data,
    ):
        figures = evaluate(saved, *data, engine, precision, seen)
    (show.as_json if json else show_evaluation.evaluation)(figures)


@app.command("calibrate")
@expand_option_groups
def calibrate_command(
    model: Model,
    inputs: Inputs,
    reading: ReadOptions,
    label_files: LabelFileOptions,
    running: RunOptions,
    out: Annotated[str, Option(metavar="DIR", help="The folder of the new model.")],
    trust_code: TrustCode = False,
    overwrite: Overwrite = False,
) -> None:
    """Fit confidence afresh, on a labelled random sample of today's rows. No answer changes."""
    folder, saved = home.output_location(out), open_model(model, trust_code).model
    engine = running.chosen
    with (
        engine.session(),
        reading.input(inputs, label_files).labelled(saved, engine.workers) as data,
    ):
        calibrate(saved, *data, engine).save_to(folder, overwrite)
    print_result(folder)


@app.command("score")
@expand_option_groups
def score_command(
    model: Model,
    inputs: Inputs,
    reading: ReadOptions,
    answers: OutputOptions,
    running: RunOptions,
    out: Annotated[
        str, Option(metavar="DIR|FILE", help="A folder, or one .csv, .xlsx or .parquet file.")
    ],
    format: Format = "parquet",
    trust_code: TrustCode = False,
    overwrite: Overwrite = False,
) -> None:
    """Give a topic to every item and every group."""

    folder, loaded = home.output_location(out), open_model(model, trust_code)
    rows = reading.input(inputs)
    scoring = ScoreRequest(loaded, rows, running.chosen, answers.options(loaded.model), format)
    show.scores(
        (score_to_file if is_for_file(folder) else score)(scoring, folder, overwrite), folder
    )


app.add_typer(topics.app)
app.add_typer(labels.app, name="label")
app.add_typer(analysis.app)
app.add_typer(operating.app)


@app.command()
def ui(
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(help="The port to listen on.")] = 5000,
) -> None:
    """Serve MLflow's UI on the store that scaleda uses."""
    from scaleda.integrations.mlflow import runs, store

    if store.is_server(store.tracking_uri()):
        say(f"The tracking server has its own UI: {store.shown(store.tracking_uri())}")
        return
    command = store.ui_command(host, port)
    say(f"MLflow's UI is starting. Stop it with Ctrl-C.\nhttp://{host}:{port}{runs.runs_page()}")
    # Its background jobs, which scaleda never uses, would take nine further processes.
    os.execve(command[0], command, {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", **os.environ})
