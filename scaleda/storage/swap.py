"""Replacing a published output by a staged one, with nothing but moves of single files.

The old files are set aside in the staging folder, and deleted only once the new output is whole.
A failed move is undone with all before it. After a kill, the swap goes on from where it stopped.
"""

from contextlib import suppress

from scaleda.errors import ScaledaError
from scaleda.storage.location import Location
from scaleda.storage.manifest import MANIFEST, read_manifest_json

_REPLACED = "replaced.json"  # the old manifest, once it no longer stands
_INCOMING = "incoming.json"  # the new manifest, once no old file is in the way
_Move = tuple[Location, Location]


def swap_in(staging: Location, folder: Location) -> None:
    """Publish what is in `staging`, if its manifest says that it is complete."""
    if (staging / MANIFEST).exists():
        old = _files(folder / MANIFEST, staging / _REPLACED)
        moves = [(folder / MANIFEST, staging / _REPLACED)]
        moves += [(folder / name, staging / f"replaced/{name}") for name in old]
        moves += [(staging / MANIFEST, staging / _INCOMING)]
    elif (staging / _INCOMING).exists():
        old, moves = _files(staging / _REPLACED), []
    else:
        return
    new = _files(staging / MANIFEST, staging / _INCOMING)
    moves += [(staging / f"files/{name}", folder / name) for name in new]
    _move_all_or_none([*moves, (staging / _INCOMING, folder / MANIFEST)])
    for inner in {(folder / name).parent for name in old} - {folder}:
        inner.delete_if_empty()
    staging.delete_folder()


def _files(*manifests: Location) -> list[str]:
    """The files that the first of these manifests to exist lists."""
    content = next(filter(None, map(read_manifest_json, manifests)), {})
    return [name for name in content.get("files", ()) if ".." not in name.split("/")]


def _move_all_or_none(moves: list[_Move]) -> None:
    begun: list[_Move] = []
    try:
        for source, target in moves:
            if source.exists():
                begun.append((source, target))
                source.move(target)
    except (OSError, ScaledaError):
        with suppress(OSError, ScaledaError):  # then the next run finishes the swap
            _undo(begun)
        raise


def _undo(moves: list[_Move]) -> None:
    for source, target in reversed(moves):
        if source.exists():  # an object store copies first, and then deletes
            target.delete()
        else:
            target.move(source)
