"""Listing the nights in a folder without changing it, so that a run may go on meanwhile."""

import logging
import re

from scaleda.errors import examples
from scaleda.storage.location import Location
from scaleda.storage.manifest import MANIFEST

log = logging.getLogger(__name__)
_NIGHT = re.compile(r"date=(\d{4}-\d\d-\d\d)")


def night_of(name: str) -> str | None:
    """The date in the name of a night's folder; None for any other name."""
    found = _NIGHT.fullmatch(name)
    return found[1] if found else None


def published_nights(folder: Location) -> list[Location]:
    """The folders of the nights that are whole, oldest first. Others draw a warning."""
    nights = [folder / name for name in folder.listing(recursive=False) if night_of(name)]
    if unfinished := [night.name for night in nights if not (night / MANIFEST).exists()]:
        log.warning("Nights that are not finished are left out: %s.", examples(unfinished))
    return [night for night in nights if night.name not in unfinished]
