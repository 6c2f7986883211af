"""The `manifest.json` that marks an output folder as whole and says what it holds."""

import json
from typing import Any, ClassVar, Self

from pydantic import ValidationError

from scaleda.errors import NewerFormatError, ScaledaError
from scaleda.records import Record, fingerprint
from scaleda.storage.location import Location, each_file

MANIFEST = "manifest.json"
_LAST_BYTES = {"parquet": b"PAR1", "arrow": b"ARROW1"}


class Manifest(Record):
    """What every published folder says of itself. Each format adds its own fields."""

    FORMAT: ClassVar[str]
    VERSION: ClassVar[int] = 1
    CHECKED_SINCE: ClassVar[int] = 2  # the first version in which every manifest has a checksum

    format: str = ""
    format_version: int = 0
    request: str = ""  # the fingerprint of the inputs and settings that made it
    files: tuple[str, ...] = ()

    @classmethod
    def is_at(cls, folder: Location) -> bool:
        """Whether `folder` holds a published output of this format."""
        return read_manifest_json(folder / MANIFEST).get("format") == cls.FORMAT

    @classmethod
    def read(cls, folder: Location) -> Self:
        """The manifest in `folder`. A missing, foreign, damaged or newer one is refused."""
        content = read_manifest_json(folder / MANIFEST)
        if content.get("format") != cls.FORMAT:
            cause = f"has no valid {MANIFEST}" if folder.exists() else "does not exist"
            if found := content.get("format"):
                cause = f"holds a {found}"
            raise ScaledaError(f"Expected a {cls.FORMAT} at {folder}, which {cause}.")
        if content.get("format_version", 0) > cls.VERSION:
            raise NewerFormatError(
                f"{folder} is a {cls.FORMAT} of format version {content['format_version']}, and "
                f"this scaleda reads up to version {cls.VERSION}. Upgrade scaleda."
            )
        checksum = content.pop("checksum", None)
        is_checked = checksum or content.get("format_version", 0) >= cls.CHECKED_SINCE
        if is_checked and checksum != fingerprint(content):
            raise ScaledaError(f"{folder / MANIFEST} was altered: its checksum does not match.")
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            fault = error.errors()[0]
            raise ScaledaError(
                f"{folder / MANIFEST} is damaged: {fault['loc']}: {fault['msg']}."
            ) from None

    def to_json(self) -> bytes:
        """The content of its file, with a checksum of all its values."""
        content = self.model_dump(mode="json")
        return json.dumps(content | {"checksum": fingerprint(content)}, indent=1).encode()


def read_manifest_json(manifest: Location) -> dict[str, Any]:
    """The content of a manifest that scaleda wrote; empty for any other file, or for none."""
    try:
        content = json.loads(manifest.read()) if manifest.info().is_file else None
    except ValueError:
        return {}
    is_ours = isinstance(content, dict) and str(content.get("format")).startswith("scaleda ")
    return content if is_ours and content else {}


def published_files(folder: Location) -> list[str]:
    """The files of scaleda's output in `folder`, with its manifest; none if there is none."""
    content = read_manifest_json(folder / MANIFEST)
    return [MANIFEST, *content.get("files", ())] if content else []


def damaged_files(folder: Location) -> list[str]:
    """The files that the manifest in `folder` lists, but that are missing or were cut short."""
    names = published_files(folder)
    are_whole = each_file(_is_whole, (folder / name for name in names), folder)
    return [name for name, is_whole in zip(names, are_whole, strict=True) if not is_whole]


def _is_whole(file: Location) -> bool:
    ending = _LAST_BYTES.get(file.name.rpartition(".")[2], b"")
    if not file.info().is_file:
        return False
    with file.open() as content:
        content.seek(max(0, content.size() - len(ending)))
        return bool(content.read() == ending)
