"""scaleda's own folder, SCALEDA_HOME, and relative paths inside a Ray job."""

import logging
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager

from scaleda.storage.location import Location
from scaleda.storage.remote import with_plain_scheme

log = logging.getLogger(__name__)
_DEFAULT = "~/.scaleda"


def home() -> Location:
    """The folder for checkpoints, the MLflow store and other state."""
    given = os.environ.get("SCALEDA_HOME") or _DEFAULT
    return _lasting(with_plain_scheme(given), Location.of(_DEFAULT))


@contextmanager
def scratch() -> Iterator[Location]:
    """A temporary folder that every node of a cluster reaches."""
    folder = home() / f"scratch/{uuid.uuid4().hex}"
    try:
        yield folder
    finally:
        folder.delete_folder()


def output_location(path: str) -> Location:
    """Where to write `path`: that path, unless it would vanish with a Ray job's folder."""
    location = _lasting(path, home() / "outputs")
    if location != Location.of(path):
        log.warning("This job runs in a temporary folder, so %s is written to %s.", path, location)
    return location


def input_path(path: str) -> str:
    """Where to read `path`: that path, or where `output_location` moved an earlier job's output."""
    moved = _lasting(path, home() / "outputs")
    return (
        path
        if moved == Location.of(path) or not moved.exists() or os.path.exists(path)
        else moved.uri
    )


def _lasting(path: str, instead: Location) -> Location:
    """`ray job submit --working-dir` runs in a copy of that folder, which Ray later deletes."""
    location, here = Location.of(path), Location.of(".").path
    if "/runtime_resources/working_dir_files/" in here and f"{location}/".startswith(f"{here}/"):
        return instead / location.path[len(here) + 1 :]
    return location
