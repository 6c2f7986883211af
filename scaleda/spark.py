"""Sharding and scoring any Spark DataFrame. Neither ever splits a group."""

import os
import uuid
from typing import Any, Literal

from scaleda.data.columns import Columns
from scaleda.data.dataset import DatasetManifest
from scaleda.data.publishing import Output
from scaleda.data.storage import Location
from scaleda.engines import spark_frames
from scaleda.engines.spark_frames import DataFrame

__all__ = ["score", "shard"]


def shard(
    df: DataFrame,
    out: str | os.PathLike[str],
    *,
    shards: int | None = None,
    overwrite: bool = False,
    on_error: Literal["stop", "skip"] = "stop",
    **columns: Any,
) -> str:
    """Write the dataset that `scaleda shard` would, and return its path.

    Columns are named by `text`, `vector`, `image`, `group`, `id`, `label`, `item_label` and `keep`.
    """
    named = Columns.named(columns)
    named.check()
    # Nothing tells whether a DataFrame still holds the same rows, so no earlier attempt resumes.
    output = Output.claim(Location.of(out), DatasetManifest, uuid.uuid4().hex[:16], overwrite)
    return spark_frames.shard(df, named, output, shards, on_error == "skip").folder.uri


def score(
    df: DataFrame,
    model: Any,
    *,
    top: int | str = 3,
    explain: bool = False,
    min_confidence: float | None = None,
    precision: float | None = None,
    **columns: Any,
) -> DataFrame:
    """One row for each of `df`'s: the item's columns, and its group's as `group_*`.

    `model` is a fitted estimator, a folder or a `models:/` reference. Columns are those that it was
    trained with, unless named again; `keep` carries others through.
    """
    from scaleda.pipeline.estimators import saved_model
    from scaleda.scoring.options import Options

    Columns.named(columns)
    saved = saved_model(model)
    options = Options.of(saved, top, False, explain, min_confidence, precision)
    return spark_frames.score(df, saved, columns, options)
