"""`scaleda demo`: every stage on its engine, on the docstrings of the installed libraries."""

import logging
import os

import pyarrow as pa
import pyarrow.parquet as pq

from scaleda.cli import show
from scaleda.cli.console import say, training_progress
from scaleda.engine import Engine
from scaleda.inference.options import ScoreOptions
from scaleda.integrations.spark.session import has_java
from scaleda.storage.location import Location
from scaleda.workflows import demo_data
from scaleda.workflows.engines import choose_engine
from scaleda.workflows.evaluate import evaluate
from scaleda.workflows.inputs import InputSpec
from scaleda.workflows.models import open_model
from scaleda.workflows.score import ScoreRequest, score
from scaleda.workflows.shard import shard
from scaleda.workflows.train import TrainRequest, train

_NEXT = """
What to try next, after `source .venv/bin/activate` if you ran `make demo`:

  scaleda topics {model}    # the topics and their words
  scaleda ui    # the run, its report and the registered model
  scaleda train logistic-lda YOUR.csv --text COLUMN topics=10 --out model

docs/tutorial.md goes from a CSV file to a model in service."""


def run_demo() -> None:
    """Shard, train, register and score, with one line for each step."""
    say("Which subpackage is a Python module from? Learning that from its docstrings.")
    folder, engine = demo_data.prepare(), "spark" if has_java() else "local"
    say(
        "[1/3] Sharding on Spark."
        if has_java()
        else "[1/3] Sharding without Spark, which needs Java."
    )
    tables = InputSpec([(folder / "train.parquet").uri], demo_data.COLUMNS).tables()
    dataset = shard(tables, folder / "dataset", engine=engine, shards=4, overwrite=True)

    ray = choose_engine("ray", workers=min(2, os.cpu_count() or 1))
    test = InputSpec([(folder / "test.parquet").uri], {"keep": ("docstring",)})
    rows, settings = InputSpec([dataset.folder.uri]), {"tune": False}
    request = TrainRequest("logistic-lda", rows, settings, ray, register="demo-topics")
    for quiet in ("recipes", "workflows.evaluate"):  # whose advice is of no use on example data
        logging.getLogger(f"scaleda.{quiet}").setLevel(logging.ERROR)
    with ray.session():
        say(f"[2/3] Training on {ray.workers} Ray workers, tracked in MLflow.")
        with training_progress(quiet=True) as listener:
            version = train(request, listener).version
        assert version is not None
        say("[3/3] Scoring modules that the model has not seen, on Ray.")
        loaded = open_model(version.uri)
        score(ScoreRequest(loaded, test, ray, ScoreOptions()), folder / "scores", overwrite=True)

    with test.labelled(loaded.model) as data:
        groups = evaluate(loaded.model, *data, Engine())["groups"]
    print(
        f"\nIt got {groups['accuracy']:.0%} of {groups['count']} new modules right. For example:\n"
    )
    _show_some(folder / "scores/items")
    print(_NEXT.format(model=version.uri))


def _show_some(folder: Location) -> None:
    items = pa.concat_tables(pq.read_table((folder / name).open()) for name in folder.listing())
    some = items.take(list(range(0, len(items), max(1, len(items) // 4)))[:4]).to_pylist()
    show.table(
        ["docstring", "from", "topic", "probability"],
        (
            [
                row["docstring"][:50],
                row["group_id"],
                row["topic"],
                f"{row['topics'][0]['share']:.2f}",
            ]
            for row in some
        ),
    )
