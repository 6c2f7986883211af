"""Write-once outputs: files are staged, then moved into place, and the manifest comes last."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeVar

from pydantic import BaseModel, ValidationError

from scaleda.data.storage import Location
from scaleda.errors import ScaledaError, examples
from scaleda.records import Record

MANIFEST = "manifest.json"
_STAGING = "_scaleda-staging-"
_Receipt = TypeVar("_Receipt", bound=BaseModel)


class Manifest(Record):
    """What every published folder says of itself. Each format adds its own fields."""

    FORMAT: ClassVar[str]
    VERSION: ClassVar[int] = 1

    format: str = ""
    format_version: int = 0
    request: str = ""  # the fingerprint of the inputs and settings that made it
    files: tuple[str, ...] = ()

    @classmethod
    def is_at(cls, folder: Location) -> bool:
        return _read(folder / MANIFEST).get("format") == cls.FORMAT

    @classmethod
    def read(cls, folder: Location) -> Self:
        content = _read(folder / MANIFEST)
        if content.get("format") != cls.FORMAT:
            cause = f"has no valid {MANIFEST}" if folder.exists() else "does not exist"
            if found := content.get("format"):
                cause = f"holds a {found}"
            raise ScaledaError(f"Expected a {cls.FORMAT} at {folder}, which {cause}.")
        if content.get("format_version", 0) > cls.VERSION:
            raise ScaledaError(
                f"{folder} is a {cls.FORMAT} of format version {content['format_version']}, and "
                f"this scaleda reads up to version {cls.VERSION}. Upgrade scaleda."
            )
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            fault = error.errors()[0]
            raise ScaledaError(
                f"{folder / MANIFEST} is damaged: {fault['loc']}: {fault['msg']}."
            ) from None


def _read(manifest: Location) -> dict[str, Any]:
    """The content of a manifest that scaleda wrote; empty for any other file, or for none."""
    try:
        content = json.loads(manifest.read()) if manifest.info().is_file else None
    except ValueError:
        return {}
    is_ours = isinstance(content, dict) and str(content.get("format")).startswith("scaleda ")
    return content if is_ours and content else {}


def published_files(folder: Location) -> list[str]:
    """Those of scaleda's output in `folder`, with its manifest; none if there is no such output."""
    content = _read(folder / MANIFEST)
    return [MANIFEST, *content.get("files", ())] if content else []


@dataclass(frozen=True)
class Output:
    """A folder that is being written for one request."""

    folder: Location
    request: str
    is_published: bool  # the folder already holds the answer to this very request

    @classmethod
    def claim(cls, folder: Location, kind: type[Manifest], request: str, overwrite: bool) -> Self:
        """Check, before any work is done, that `folder` may take this output."""
        if folder.info().is_file:
            raise ScaledaError(f"{folder} is a file. Give a folder for the output.")
        cls.recover(folder)
        old = _read(folder / MANIFEST)
        if (folder / MANIFEST).exists() and old.get("format") != kind.FORMAT:
            raise ScaledaError(
                f"{folder} holds a {old.get('format', f'{MANIFEST} that scaleda did not write')}. "
                "Choose another folder for the output."
            )
        if old and old["request"] != request and not overwrite:
            raise ScaledaError(
                f"{folder} already holds a {kind.FORMAT} made from other inputs or settings. "
                "Choose another folder, or replace it with --overwrite."
            )
        return cls(folder, request, is_published=bool(old) and not overwrite)

    @staticmethod
    def recover(folder: Location) -> None:
        """Finish for a run that was killed while it moved its files."""
        for staging in _stagings(folder):
            if (staging / MANIFEST).exists():
                _move_into_place(staging, folder)

    @staticmethod
    def abandon(folder: Location) -> None:
        """Remove what unfinished attempts staged."""
        for staging in _stagings(folder):
            staging.delete_folder()

    @property
    def staging(self) -> Location:
        return self.folder / f"{_STAGING}{self.request}"

    def file(self, name: str) -> Location:
        """Where to write the file that will be published as `name`."""
        return self.staging / f"files/{name}"

    def keep_only(self, division: str) -> None:
        """Drop what an earlier attempt staged, if it divided the same work in another way."""
        marker = self.staging / "division"
        if not marker.exists() or marker.read().decode() != division:
            (self.staging / "receipts").delete_folder()
            (self.staging / "files").delete_folder()
            marker.write(division.encode())

    def once(self, name: str, kind: type[_Receipt], work: Callable[[], _Receipt]) -> _Receipt:
        """Do a piece of work, unless an earlier attempt at this request left its receipt."""
        receipt = self.staging / f"receipts/{name}.json"
        if receipt.exists():
            return kind.model_validate_json(receipt.read())
        result = work()
        receipt.write(result.model_dump_json().encode())
        return result

    def publish(self, manifest: Manifest) -> None:
        staged = (self.staging / "files").listing()
        files = [name for name, i in staged.items() if i.is_file and not name.endswith(".draft")]
        ours = set(_read(self.folder / MANIFEST).get("files", ()))
        if taken := [name for name in files if name not in ours and (self.folder / name).exists()]:
            raise ScaledaError(
                f"{self.folder} holds {examples(taken)}, which scaleda did not write and will not "
                "replace. Move them away, or choose another folder."
            )
        content = manifest.model_dump(mode="json") | {
            "format": manifest.FORMAT,
            "format_version": manifest.VERSION,
            "request": self.request,
            "files": files,
        }
        (self.staging / MANIFEST).write(json.dumps(content, indent=1).encode())
        _move_into_place(self.staging, self.folder)
        self.abandon(self.folder)


def _stagings(folder: Location) -> list[Location]:
    return [folder / name for name in folder.listing(recursive=False) if name.startswith(_STAGING)]


def _move_into_place(staging: Location, folder: Location) -> None:
    """Replace the old output by the staged one. Safe to repeat from any point of failure."""
    replaced = staging / "replaced.json"
    if _read(folder / MANIFEST):
        (folder / MANIFEST).move(replaced)
    old = [
        folder / name for name in _read(replaced).get("files", ()) if ".." not in name.split("/")
    ]
    for file in old:
        file.delete()
    for inner in {file.parent for file in old} - {folder}:
        inner.delete_if_empty()
    replaced.delete()
    for name in _read(staging / MANIFEST)["files"]:
        if (staged := staging / f"files/{name}").exists():
            staged.move(folder / name)
    (staging / MANIFEST).move(folder / MANIFEST)
    staging.delete_folder()
