"""The group memory that a caller of `assign`, or a served model, names."""

from typing import Any

import numpy as np

from scaleda.artifact.saved_model import SavedModel
from scaleda.errors import ScaledaError
from scaleda.inference.earlier import EarlierCounts, GivenCounts
from scaleda.nightly.memory import NightlyMemory
from scaleda.nightly.nights import Nights
from scaleda.readers.small_tables import is_path
from scaleda.storage import home
from scaleda.storage.location import Location


def open_memory(model: SavedModel, memory: Any, half_life: float | None) -> EarlierCounts | None:
    """The counts in a table or a mapping, or those of all nights in a folder; None for None."""
    if half_life is not None and not (
        is_path(memory) and isinstance(half_life, int | float | np.number) and half_life > 0
    ):
        raise ScaledaError("`half_life` is a number of days above 0, for a folder of nights.")
    if memory is None:
        return None
    if not model.scorer.USES_GROUP_MEMORY or model.reads_documents:
        raise ScaledaError(
            "This model has no group memory. Only logistic-lda and lda have one, if they were "
            "trained with groups, and with classes or no labels."
        )
    if not is_path(memory):
        # A group layer's confidence is calibrated on shares, and whole counts make it too sure.
        return GivenCounts.of(memory, by_shares=model.manifest.group_layer is not None)
    nights = Nights(folder := Location.of(home.input_path(str(memory))))
    if not any(night.memory for night in nights.published.values()):
        raise ScaledaError(
            f"{folder} holds no group memory. Give the --out of `scaleda nightly`, or a table that "
            "you have read."
        )
    return NightlyMemory(nights).latest(half_life)
