"""`scaleda demo`: every stage on its engine, on the docstrings of the installed libraries."""

import os

import pyarrow as pa
import pyarrow.parquet as pq

from scaleda.cli import show
from scaleda.cli.console import say, training_progress
from scaleda.inference.options import ScoreOptions
from scaleda.integrations.resources import Resources
from scaleda.integrations.spark.session import has_java
from scaleda.storage.location import Location
from scaleda.workflows import demo_data
from scaleda.workflows.evaluate import evaluate
from scaleda.workflows.inputs import InputSpec
from scaleda.workflows.models import open_model
from scaleda.workflows.parallel import shared_cluster
from scaleda.workflows.score import Scoring
from scaleda.workflows.shard import shard
from scaleda.workflows.train import Training

_NAME = "demo-topics"
_NEXT = """
The same on your own file (CSV, xlsx, JSON or Parquet; leave out --group for documents):

  scaleda train logistic-lda posts.csv --text text --group author --label topic --register topics
  scaleda topics models:/topics@champion
  scaleda score models:/topics@champion new_posts.csv --out scores
  scaleda ui"""


def run_demo() -> None:
    say("[1/4] Collecting docstrings. A module is a group, and its subpackage the label.")
    folder = demo_data.prepare()
    engine = "spark" if has_java() else "local"
    say(
        "[2/4] Sharding on Spark."
        if engine == "spark"
        else "[2/4] No Java, so sharding in-process."
    )
    tables = InputSpec([(folder / "train.parquet").uri], demo_data.COLUMNS).tables()
    dataset = shard(tables, folder / "dataset", engine=engine, shards=4, overwrite=True)
    show.dataset(dataset)

    resources = Resources("ray", workers=min(2, os.cpu_count() or 1))
    test = InputSpec([(folder / "test.parquet").uri], {"keep": ("docstring",)})
    with shared_cluster(resources):
        say(f"[3/4] Training on {resources.workers} Ray Train workers, tracked in MLflow.")
        training = Training(
            "logistic-lda", InputSpec([dataset.folder.uri]), {}, resources, register=_NAME
        )
        with training_progress() as listener:
            trained = training.run(listener)
        show.trained(trained)
        assert trained.version is not None
        say("[4/4] Scoring modules that the model has not seen, on Ray Data.")
        loaded = open_model(trained.version.uri)
        scores = folder / "scores"
        show.scores(
            Scoring(loaded, test, resources, ScoreOptions()).run(scores, overwrite=True), scores
        )

    groups = evaluate(loaded.model, test, Resources())["groups"]
    print(f"\nHeld-out accuracy: {groups['accuracy']:.1%} of {groups['count']} modules.\n")
    _show_some(scores / "items")
    print(_NEXT)


def _show_some(folder: Location) -> None:
    items = pa.concat_tables(pq.read_table((folder / name).open()) for name in folder.listing())
    some = items.take(list(range(0, len(items), max(1, len(items) // 6)))[:6]).to_pylist()
    show.table(
        ["docstring", "from", "topic", "confidence"],
        (
            [row["docstring"][:70], row["group_id"], row["topic"], f"{row['confidence']:.2f}"]
            for row in some
        ),
    )
