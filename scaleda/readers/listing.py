"""The files that a path, a folder or a glob names."""

import fnmatch
import posixpath
import re
from collections.abc import Iterable

from pyarrow.fs import FileInfo

from scaleda.errors import NoRowsError
from scaleda.readers.hugging_face import side_files
from scaleda.readers.versioned import Partitions, current_files, refuse_versioned
from scaleda.storage.location import Location
from scaleda.storage.manifest import MANIFEST, published_files


def expand(given: Location) -> tuple[Location, dict[Location, FileInfo], Partitions]:
    """The folder in which the search starts, what it finds, and any table's log of partitions."""
    if (info := given.info()).is_file:
        return given.parent, {given: info}, {}
    folder = given
    while not folder.exists() and re.search(r"[*?[]", folder.path):
        folder = folder.parent
    if not folder.exists():
        raise NoRowsError(f"{given} does not exist.")
    listing = folder.listing()
    if folder == given and any(name.startswith("_delta_log/") for name in listing):
        logged = current_files(folder)
        return folder, {file: file.info() for file in logged}, logged
    refuse_versioned(given, listing)
    unwanted = side_files(folder, listing)
    listing = {name: info for name, info in listing.items() if name not in unwanted}
    pattern, outputs = given.path[len(folder.path) :].strip("/"), _outputs(folder, listing)
    return (
        folder,
        {
            folder / name: info
            for name, info in listing.items()
            if info.is_file
            and _is_wanted(name.split("/"), pattern)
            and not name.startswith(outputs)
        },
        {},
    )


def _outputs(folder: Location, names: Iterable[str]) -> tuple[str, ...]:
    """How the paths of scaleda's own outputs start, for an --out that lies inside the input."""
    starts: list[str] = []
    for name in names:
        inner, last = posixpath.split(name)
        if last == MANIFEST and (files := published_files((folder / name).parent)):
            starts += [f"{inner}/"] if inner else files
    return tuple(starts)


def _is_wanted(parts: list[str], pattern: str) -> bool:
    if any(part.startswith(("_", ".", "~$")) for part in parts):
        return False
    if "**" in pattern:
        name = "/".join(parts)
        return fnmatch.fnmatch(name, pattern) or fnmatch.fnmatch(name, pattern.replace("**/", ""))
    steps = pattern.split("/") if pattern else []
    return len(parts) >= len(steps) and all(map(fnmatch.fnmatch, parts, steps))
