"""Replacing a published output by a staged one, with nothing but moves of single files.

The old files are set aside in the staging folder, and deleted only once the new output is whole.
A failed move is undone with all before it. After a kill, the swap goes on from where it stopped.
"""

from contextlib import suppress

from scaleda.errors import ScaledaError
from scaleda.storage.location import Location, each_file
from scaleda.storage.manifest import MANIFEST, read_manifest_json

FINISHED_PARTS = "receipts"  # the staging folder's folder of records of finished work
_REPLACED = "replaced.json"  # the old manifest, once it no longer stands
_INCOMING = "incoming.json"  # the new manifest, once no old file is in the way
_Move = tuple[Location, Location]


def swap_in(staging: Location, folder: Location) -> None:
    """Publish what is in `staging`, if its manifest says that it is complete."""
    old, steps = _files(staging / _REPLACED), []
    if (manifest := staging / MANIFEST).exists():
        old = _files(folder / MANIFEST) or old
        steps = [
            [(folder / MANIFEST, staging / _REPLACED)],
            [(folder / name, staging / f"replaced/{name}") for name in old],
            [(manifest, staging / _INCOMING)],
        ]
    elif not (manifest := staging / _INCOMING).exists():
        return
    new = [(staging / f"files/{name}", folder / name) for name in _files(manifest)]
    is_partial = not (steps and (folder / MANIFEST).exists())
    if all(
        each_file(lambda move: move[0].exists() or (is_partial and move[1].exists()), new, folder)
    ):
        # A copy goes into place, so that a run which is killed just after is still tidied up.
        (copy := staging / "copy.json").write(manifest.read())
        _move_all([*steps, new, [(copy, folder / MANIFEST)]], staging)
        for inner in {(folder / name).parent for name in old} - {folder}:
            inner.delete_if_empty()
    elif is_partial:
        raise ScaledaError(
            f"Files were removed from {staging} while it replaced the output in {folder}. Any "
            "earlier output is in its folder replaced/. Remove both, and run the command again."
        )
    (staging / FINISHED_PARTS).delete_folder()
    staging.delete_folder()


def is_begun(staging: Location) -> bool:
    """Whether the swap of a staged output has started."""
    return any((staging / name).exists() for name in (MANIFEST, _INCOMING))


def _files(manifest: Location) -> list[str]:
    names = read_manifest_json(manifest).get("files", ())
    return [name for name in names if ".." not in name.split("/")]


def _move_all(steps: list[list[_Move]], staging: Location) -> None:
    """Make the moves that are left, those of one step side by side. If one fails, undo all."""
    begun: list[_Move] = []

    def make(move: _Move) -> None:
        source, target = move
        if source.exists():
            begun.append(move)
            source.move(target)

    try:
        for moves in steps:
            each_file(make, moves, staging)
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
