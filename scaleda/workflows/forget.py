"""Taking groups and nights out of the group memory, and finding what remains of a group."""

from collections.abc import Iterator, Sequence
from datetime import date

import pyarrow as pa
import pyarrow.compute as pc

from scaleda.errors import ScaledaError, examples
from scaleda.evaluation.breakdown import column_values
from scaleda.inference.scored_rows import ScoredRows
from scaleda.nightly.memory import NightlyMemory
from scaleda.nightly.nights import Nights
from scaleda.storage.lease import Lease
from scaleda.storage.location import Location
from scaleda.workflows.models import open_model
from scaleda.workflows.nightly import recovered


def forget(out: Location, group_ids: Sequence[str], days: Sequence[date]) -> list[str]:
    """Take nights and groups out of the memory in `out`, and return the groups that were in it."""
    if not Nights(out).days:
        raise ScaledaError(f"{out} holds no nightly scores.")
    with Lease(out):
        nights = recovered(out)
        if absent := [str(d) for d in days if not (d in nights.published or nights.is_damaged(d))]:
            raise ScaledaError(f"{out} holds no published night of {examples(absent)}.")
        for day in days:
            nights.forget(day)
        return NightlyMemory(nights).forget(group_ids) if group_ids else []


def remains(out: Location, group_ids: Sequence[str]) -> Iterator[str]:
    """A line for each night and each model that still holds something of the groups, or may."""
    nights, ids = Nights(out), pa.array(group_ids, pa.string())
    for day in nights.days:
        folder = nights.night(day)
        try:
            if found := _groups_in(ScoredRows.of_folder(folder, nights.published[day]), ids):
                yield f"{folder} has published scores of {examples(found, 10)}."
        except (KeyError, ScaledaError):
            if nights.own_files(day):
                yield f"{folder} is damaged, and was not searched."
    for name in dict.fromkeys(night.model for night in nights.published.values()):
        try:
            if open_model(name).model.holds_rows:
                yield f"The model {name} holds some of its training rows, which may be theirs."
        except (ScaledaError, OSError):
            yield f"The model {name} cannot be opened, so it is unknown whether it holds rows."


def _groups_in(scores: ScoredRows, ids: pa.Array) -> list[str]:
    batches = (values.cast(pa.string()) for values in column_values([scores], "group_id"))
    return sorted({id for found in batches for id in ids.filter(pc.is_in(ids, found)).to_pylist()})
