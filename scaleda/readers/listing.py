"""The files that a path, a folder or a glob names."""

import fnmatch
import posixpath
import re
from collections.abc import Iterable

from pyarrow.fs import FileInfo

from scaleda.errors import NoRowsError, ScaledaError
from scaleda.storage.location import Location
from scaleda.storage.manifest import MANIFEST, published_files


def expand(given: Location) -> tuple[Location, dict[Location, FileInfo]]:
    """The folder in which the search starts, and what it finds."""
    if (info := given.info()).is_file:
        return given.parent, {given: info}
    folder = given
    while not folder.exists() and re.search(r"[*?[]", folder.path):
        folder = folder.parent
    if not folder.exists():
        raise NoRowsError(f"{given} does not exist.")
    listing = folder.listing()
    _refuse_versioned(given, listing)
    pattern, outputs = given.path[len(folder.path) :].strip("/"), _outputs(folder, listing)
    return folder, {
        folder / name: info
        for name, info in listing.items()
        if info.is_file and _is_wanted(name.split("/"), pattern) and not name.startswith(outputs)
    }


def refuse_inside_versioned(files: Iterable[Location]) -> None:
    """A shell's glob, or a path to one partition, names a table's files without its log."""
    for folder in {_above_partitions(file.parent) for file in files}:
        log = folder.parent / "metadata" if folder.name == "data" else folder / "_delta_log"
        _refuse_versioned(folder, [f"{log.name}/{name}" for name in log.listing(recursive=False)])


def _above_partitions(folder: Location) -> Location:
    return _above_partitions(folder.parent) if "=" in folder.name else folder


def _refuse_versioned(given: Location, names: Iterable[str]) -> None:
    if any(re.search(r"(^|/)(_delta_log/|metadata/[^/]*\.metadata\.json$)", n) for n in names):
        raise ScaledaError(
            f"{given} belongs to a Delta or Iceberg table, whose files include superseded rows. "
            "Let Spark read it: give table:NAME as the input."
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
