"""Replacing a published output by a staged one, with nothing but moves of single files.

The old files are set aside in the staging folder, and deleted only once the new output is whole.
A failed move is undone with all before it. After a kill, the swap goes on from where it stopped.
"""

from contextlib import suppress

from scaleda.errors import ScaledaError
from scaleda.storage.location import Location
from scaleda.storage.manifest import MANIFEST, read_manifest_json

FINISHED_PARTS = "receipts"  # the staging folder's folder of records of finished work
_REPLACED = "replaced.json"  # the old manifest, once it no longer stands
_INCOMING = "incoming.json"  # the new manifest, once no old file is in the way
_Move = tuple[Location, Location]


def swap_in(staging: Location, folder: Location) -> None:
    """Publish what is in `staging`, if its manifest says that it is complete."""
    old, moves = _files(staging / _REPLACED), []
    if (manifest := staging / MANIFEST).exists():
        old = _files(folder / MANIFEST) or old
        moves += [(folder / MANIFEST, staging / _REPLACED)]
        moves += [(folder / name, staging / f"replaced/{name}") for name in old]
        moves += [(manifest, staging / _INCOMING)]
    elif not (manifest := staging / _INCOMING).exists():
        return
    new = [(staging / f"files/{name}", folder / name) for name in _files(manifest)]
    is_begun = not (moves and (folder / MANIFEST).exists())
    if all(staged.exists() or (is_begun and placed.exists()) for staged, placed in new):
        # A copy goes into place, so that a run which is killed just after is still tidied up.
        (copy := staging / "copy.json").write(manifest.read())
        _move_all([*moves, *new, (copy, folder / MANIFEST)], staging)
        for inner in {(folder / name).parent for name in old} - {folder}:
            inner.delete_if_empty()
    elif is_begun:
        raise ScaledaError(
            f"Files were removed from {staging} while it replaced the output in {folder}. Any "
            "earlier output is in its folder replaced/. Remove both, and run the command again."
        )
    (staging / FINISHED_PARTS).delete_folder()
    staging.delete_folder()


def _files(manifest: Location) -> list[str]:
    names = read_manifest_json(manifest).get("files", ())
    return [name for name in names if ".." not in name.split("/")]


def _move_all(moves: list[_Move], staging: Location) -> None:
    """Make the moves that are left. If one fails, call the swap off."""
    begun: list[_Move] = []
    try:
        for source, target in moves:
            if source.exists():
                begun.append((source, target))
                source.move(target)
    except (OSError, ScaledaError):
        with suppress(OSError, ScaledaError):  # or else the next run finishes the swap
            _undo(begun)
            if not (staging / _REPLACED).exists():
                (staging / MANIFEST).delete()
        raise


def _undo(moves: list[_Move]) -> None:
    for source, target in reversed(moves):
        if source.exists():  # an object store copies first, and then deletes
            target.delete()
        else:
            target.move(source)
