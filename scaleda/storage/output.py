"""Write-once outputs: files are staged, then moved into place, and the manifest comes last."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import compress
from typing import Any, Self, TypeVar

from pydantic import BaseModel, ValidationError

from scaleda.errors import ScaledaError, examples
from scaleda.limits import LEASE_SECONDS
from scaleda.storage.lease import Lease
from scaleda.storage.location import Location, each_file
from scaleda.storage.manifest import MANIFEST, Manifest, damaged_files, read_manifest_json
from scaleda.storage.swap import FINISHED_PARTS, is_begun, swap_in

log = logging.getLogger(__name__)

SHARE_STORAGE = (
    "Put the data, the output and SCALEDA_HOME on storage that every node reaches, such as s3:// "
    "or a shared mount."
)
_STAGING = "_scaleda-staging-"
_Result = TypeVar("_Result", bound=BaseModel)


@dataclass(frozen=True)
class OutputFolder:
    """A folder that is being written for one `request`, a fingerprint of inputs and settings."""

    folder: Location
    request: str
    is_published: bool  # the folder already holds the answer to this very request
    lease: Lease | None = (
        None  # held by the process that claimed the folder, and not sent to workers
    )

    def __reduce__(self) -> tuple[Any, ...]:
        return OutputFolder, (self.folder, self.request, self.is_published)

    @classmethod
    @contextmanager
    def claim(
        cls,
        folder: Location,
        kind: type[Manifest],
        request: str,
        overwrite: bool,
        lease_seconds: float = LEASE_SECONDS,
    ) -> Iterator[Self]:
        """Check that `folder` may take this output, and keep other writers out for the block.

        A folder that already holds the whole output is only read, so it needs no lease.
        """
        if folder.info().is_file:
            raise ScaledaError(f"{folder} is a file. Give a folder for the output.")
        if not (overwrite or _stagings(folder)) and _holds(folder, kind, request, overwrite):
            yield cls(folder, request, is_published=True)
            return
        with Lease(folder, lease_seconds) as lease:
            cls.recover(folder)
            is_published = _holds(folder, kind, request, overwrite)
            if not (is_published or overwrite) and (damaged := damaged_files(folder)):
                log.warning("%s has lost %s, so it is written again.", folder, examples(damaged))
            yield cls(folder, request, is_published, lease)

    @staticmethod
    def recover(folder: Location) -> None:
        """Finish for a run that was killed while it moved its files."""
        for staging in _stagings(folder):
            swap_in(staging, folder)

    @staticmethod
    def is_moving(folder: Location) -> bool:
        """Whether a run is moving its files into place, or was killed as it did."""
        return any(map(is_begun, _stagings(folder)))

    @staticmethod
    def abandon(folder: Location) -> None:
        """Remove what unfinished attempts staged."""
        for staging in _stagings(folder):
            staging.delete_folder()

    @property
    def staging(self) -> Location:
        """The folder in which this request's files wait until all are written."""
        return self.folder / f"{_STAGING}{self.request}"

    def file(self, name: str) -> Location:
        """The staged file that will be published as `name`."""
        return self.staging / f"files/{name}"

    @property
    def division(self) -> str | None:
        """How an earlier attempt divided the work, as it told `discard_if_changed`."""
        marker = self.staging / "division"
        return marker.read().decode() if marker.exists() else None

    def discard_if_changed(self, division: str) -> None:
        """Drop what an earlier attempt staged, if it divided the same work in another way."""
        if self.division != division:
            (self.staging / FINISHED_PARTS).delete_folder()
            (self.staging / "files").delete_folder()
            (self.staging / "division").write(division.encode())

    def run_once(self, name: str, kind: type[_Result], work: Callable[[], _Result]) -> _Result:
        """Do a piece of `work`, or return its recorded result from an earlier attempt."""
        record = self.staging / f"{FINISHED_PARTS}/{name}.json"
        if record.exists():
            with suppress(ValidationError):  # as an earlier release recorded it
                return kind.model_validate_json(record.read())
        result = work()
        record.write(result.model_dump_json().encode())
        return result

    def require(self, written: Iterable[Location]) -> None:
        """Refuse to go on unless this process sees the staged files that workers say they wrote."""
        seen = {self.staging / name for name in self.staging.listing()}
        if unseen := [file.name for file in written if file not in seen]:
            raise ScaledaError(
                f"The workers wrote {examples(unseen)} for {self.folder}, but this machine does "
                f"not see them there, so nothing is published. {SHARE_STORAGE}"
            )

    def publish(self, manifest: Manifest, written: Iterable[str]) -> None:
        """Move the staged files of these names into place, and the manifest last."""
        files = sorted(written)
        self.require(map(self.file, files))
        ours = set(read_manifest_json(self.folder / MANIFEST).get("files", ()))
        new = [name for name in files if name not in ours]
        are_taken = each_file(lambda name: (self.folder / name).exists(), new, self.folder)
        if taken := list(compress(new, are_taken)):
            raise ScaledaError(
                f"{self.folder} holds {examples(taken)}, which scaleda did not write and will not "
                "replace. Move them away, or choose another folder."
            )
        facts = {
            "format": manifest.FORMAT,
            "format_version": manifest.VERSION,
            "request": self.request,
            "files": tuple(files),
        }
        if self.lease:
            self.lease.check()
        (self.staging / MANIFEST).write(manifest.model_copy(update=facts).to_json())
        swap_in(self.staging, self.folder)
        self.abandon(self.folder)


def _holds(folder: Location, kind: type[Manifest], request: str, overwrite: bool) -> bool:
    """Whether `folder` has the whole output of `request`. What must not be replaced is refused."""
    old = read_manifest_json(folder / MANIFEST)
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
    return bool(old) and not overwrite and not damaged_files(folder)


def _stagings(folder: Location) -> list[Location]:
    return [folder / name for name in folder.listing(recursive=False) if name.startswith(_STAGING)]
