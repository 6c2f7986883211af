"""Sharding and scoring any Spark DataFrame. Neither ever splits a group."""

import os
import uuid
from typing import TYPE_CHECKING, Any, Literal

from scaleda.dataset.dataset import DatasetManifest
from scaleda.estimators.base import saved_model
from scaleda.inference.options import ScoreOptions
from scaleda.inputs.columns import Columns
from scaleda.integrations.spark import frames
from scaleda.nightly.online import open_memory

if TYPE_CHECKING:
    from pyspark.sql import DataFrame
from scaleda.storage.location import Location
from scaleda.storage.output import OutputFolder

__all__ = ["score", "shard"]


def shard(
    df: "DataFrame",
    out: str | os.PathLike[str],
    *,
    shards: int | None = None,
    overwrite: bool = False,
    on_error: Literal["stop", "skip"] = "stop",
    **columns: Any,
) -> str:
    """Write the dataset that `scaleda shard` would, and return its path.

    Columns are named by `text`, `vector`, `image`, `group`, `id`, `label`, `item_label` and `keep`.

    >>> shard(df, "data/tweets", text="tweet", group="user.id", label="topic")
    """
    named = Columns.from_arguments(columns)
    named.check()
    # Nothing tells whether a DataFrame still holds the same rows, so no earlier attempt resumes.
    with OutputFolder.claim(
        Location.of(out), DatasetManifest, uuid.uuid4().hex[:16], overwrite
    ) as output:
        return frames.shard(df, named, output, shards, on_error == "skip").folder.uri


def score(
    df: "DataFrame",
    model: Any,
    *,
    top: int | str = 3,
    explain: bool = False,
    min_confidence: float | None = None,
    precision: float | None = None,
    memory: Any = None,
    half_life: float | None = None,
    **columns: Any,
) -> "DataFrame":
    """One row for each of `df`'s: the item's columns, and its group's as `group_*`.

    `model` is a fitted estimator, a folder or a `models:/` reference. Columns are those that it was
    trained with, unless named again; `keep` carries others through. The other arguments are
    those of `assign`.

    >>> score(df, "models:/topics@champion", keep=["tweet"]).show()
    """
    Columns.from_arguments(columns)
    saved = saved_model(model)
    options = ScoreOptions.of(saved, top, False, explain, min_confidence, precision)
    return frames.score(df, saved, columns, options, open_memory(saved, memory, half_life))
