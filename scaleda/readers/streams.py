"""Text files as editors and spreadsheets save them: compressed or not, in several encodings."""

import codecs
import lzma
import re
import zipfile
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from scaleda.errors import ScaledaError
from scaleda.readers.chunk import FileRange
from scaleda.storage.location import Location

COMPRESSED = re.compile(r"\.(gz|bz2|zst|lz4|xz|zip)$", re.IGNORECASE)
BLOCK_BYTES = 16 << 20
NO_ZIP = zipfile.BadZipFile, pa.ArrowInvalid  # Arrow's, for seeking before a tiny file's start
_CODECS = {"gz": "gzip", "bz2": "bz2", "zst": "zstd", "lz4": "lz4"}
_SAMPLE_BYTES = 1 << 20
_MARKS = (  # UTF-32's little-endian mark begins with UTF-16's, so it goes first
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)


def open_bytes(location: Location) -> pa.NativeFile:
    """Open for one pass, decompressing if the name asks for it."""
    suffix = found[1].lower() if (found := COMPRESSED.search(location.name)) else ""
    if suffix == "xz":
        return pa.PythonFile(lzma.LZMAFile(location.stream()), "r")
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
    """Open a text file as a stream of UTF-8 with no byte order mark."""
    with open_bytes(location) as file:
        encoding = detect(file.read(_SAMPLE_BYTES), encoding)
    return pa.transcoding_input_stream(open_bytes(location), encoding, "utf-8")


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


def detect(sample: bytes, stated: str | None) -> str:
    """The encoding, if the text leaves no doubt. A guess among code pages would garble words."""
    for mark, encoding in _MARKS:
        if sample.startswith(mark):
            return encoding
    if stated:
        return stated
    start = sample[:64]
    if start.count(0) > len(start) // 4:
        return "utf-16-le" if start[1::2].count(0) > start[::2].count(0) else "utf-16-be"
    try:
        codecs.getincrementaldecoder("utf-8")().decode(sample, len(sample) < _SAMPLE_BYTES)
    except UnicodeDecodeError:
        if not _is_western(sample):
            raise
        return "cp1252"
    return "utf-8"


def _is_western(sample: bytes) -> bool:
    """Western text has an accent here and there; other scripts and broken UTF-8 have runs."""
    as_utf8 = sample.decode("utf-8", "ignore")
    by_chance = len(as_utf8) - len(as_utf8.encode("ascii", "ignore"))  # such as ß before a quote
    high = sample.translate(bytes(128) + b"\1" * 128)
    return by_chance * 20 <= high.count(1) and high.count(b"\1\1\1") * 30 <= high.count(1)
