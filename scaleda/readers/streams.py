"""Text files as editors and spreadsheets save them: compressed or not, in several encodings."""

import codecs
import lzma
import re
import zipfile
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

import chardet
import pyarrow as pa
import pyzstd

from scaleda.errors import ScaledaError
from scaleda.readers.chunk import FileRange
from scaleda.storage.location import Location

COMPRESSED = re.compile(r"\.(gz|bz2|zst|lz4|xz|zip)$", re.IGNORECASE)
BLOCK_BYTES = 16 << 20
NO_ZIP = zipfile.BadZipFile, pa.ArrowInvalid  # Arrow's, for seeking before a tiny file's start
NOT_UTF8 = "a byte is not UTF-8. If the whole file has another encoding, name that with --encoding"
_CODECS = {"gz": "gzip", "bz2": "bz2", "lz4": "lz4"}
_SAMPLE_BYTES = 1 << 20
_DETECTION: dict[str, Any] = {
    "max_bytes": _SAMPLE_BYTES,
    "encoding_era": chardet.EncodingEra.MODERN_WEB,
    "prefer_superset": True,
}
_LONG_WINDOW: dict[int, int] = {pyzstd.DParameter.windowLogMax: 31}


def open_bytes(location: Location) -> pa.NativeFile:
    """Open for one pass, decompressing if the name asks for it."""
    suffix = found[1].lower() if (found := COMPRESSED.search(location.name)) else ""
    if suffix == "xz":
        return pa.PythonFile(lzma.LZMAFile(location.stream()), "r")
    if suffix == "zst":
        return pa.PythonFile(pyzstd.ZstdFile(location.stream(), level_or_option=_LONG_WINDOW), "r")
    if suffix == "zip":
        return pa.PythonFile(_only_member(location), "r")
    return pa.input_stream(location.stream(), _CODECS.get(suffix))


def zipped_name(location: Location) -> str:
    """The name of the one file in a zip; empty if it holds another number of files."""
    with _archive(location) as archive:
        names = _members(archive)
    return names[0] if len(names) == 1 else ""


def _archive(location: Location) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(location.open())
    except NO_ZIP:
        raise ScaledaError(f"{location} is cut short, or is no zip file.") from None


def _members(archive: zipfile.ZipFile) -> list[str]:
    return [n for n in archive.namelist() if not n.endswith("/") and not n.startswith("__MACOSX")]


def _only_member(location: Location) -> Any:
    names = _members(archive := _archive(location))
    if len(names) != 1:
        raise ScaledaError(f"{location} holds {len(names)} files, not one. Unpack it.")
    try:
        return archive.open(names[0])
    except RuntimeError:
        raise ScaledaError(f"{location} has a password or a rare packing. Unpack it.") from None


def open_text(location: Location, encoding: str | None) -> pa.NativeFile:
    """Open a text file as a stream of UTF-8 with no byte order mark.

    UTF-8 passes unchecked, so that a reader can tell which line has a bad byte.
    """
    stream, found = open_bytes(location), encoding_of(location, encoding)
    if found == "utf-8-sig":
        stream.read(len(codecs.BOM_UTF8))
    return pa.transcoding_input_stream(stream, found.removesuffix("-sig"), "utf-8")


def blocks(file_range: FileRange, start: int = 0) -> Iterator[bytes]:
    """The text from byte `start` on, cut anywhere."""
    with open_text(file_range.location, file_range.dialect.encoding) as file:
        file.read(start)
        while data := file.read(BLOCK_BYTES):
            yield data


def whole_lines(
    pieces: Iterable[bytes], file_range: FileRange, lines_above: int = 0
) -> Iterator[bytes]:
    """Text that comes in arbitrary `pieces`, cut again so that each piece ends with a line."""
    rest = b""
    for piece in pieces:
        data = rest + piece
        end = data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1
        if end:
            yield data[:end]
        lines_above, rest = lines_above + count_lines(data[:end]), data[end:]
        if len(rest) > file_range.limits.row_bytes:
            raise ScaledaError(
                f"{file_range.location}, line {lines_above + 1} has more bytes than "
                f"{file_range.limits.describe('row_bytes')}."
            )
    if rest:
        yield rest + b"\n"


def count_lines(data: bytes) -> int:
    """The number of line endings, in the style of Unix, Windows or the old Mac."""
    return data.count(b"\n") + (data.count(b"\r") - data.count(b"\r\n") if b"\r" in data else 0)


def encoding_of(location: Location, stated: str | None) -> str:
    """The encoding that a text file is read in."""
    with open_bytes(location) as file:
        return detect(file.read(_SAMPLE_BYTES), stated)


@lru_cache(4)  # a file is opened several times
def detect(sample: bytes, stated: str | None) -> str:
    """The encoding of some bytes. One that is `stated` gives way only to a byte order mark."""
    if stated and not sample.startswith((codecs.BOM_UTF8, codecs.BOM_LE, codecs.BOM_BE)):
        return codecs.lookup(stated).name.removesuffix("-sig")
    if _may_be_utf8(sample):
        return "utf-8-sig" if sample.startswith(codecs.BOM_UTF8) else "utf-8"
    if not (found := chardet.detect(sample, **_DETECTION)["encoding"]):
        raise UnicodeError("it is not text in a known encoding")
    return codecs.lookup(found).name


def _may_be_utf8(sample: bytes) -> bool:
    """chardet rules out UTF-8 for one bad byte, and is then as sure of a wrong encoding as of a
    right one. In the others, at most a third as many characters pass for UTF-8 as bytes do not.
    """
    text = sample.decode("utf-8", "ignore")
    sound, bad = len(text) - len(text.encode("ascii", "ignore")), len(sample) - len(text.encode())
    is_cut = len(sample) >= _SAMPLE_BYTES  # what follows may show that it is
    is_wide = 0 in sample[:4] or sample.startswith((codecs.BOM_LE, codecs.BOM_BE))
    return 2 * (sound + is_cut) >= bad and not is_wide
