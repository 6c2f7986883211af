"""Text files in the encodings that editors and spreadsheets save."""

import codecs

import pyarrow as pa

from scaleda.data.storage import Location

_SAMPLE_BYTES = 1 << 20
_MARKS = (  # UTF-32's little-endian mark begins with UTF-16's, so it goes first
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)


def open_text(location: Location, encoding: str | None) -> pa.NativeFile:
    """Open a text file as a stream of UTF-8 with no byte order mark."""
    if encoding is None or codecs.lookup(encoding).name == "utf-8":
        with location.stream() as file:
            encoding = _detect(file.read(_SAMPLE_BYTES), encoding)
    return pa.transcoding_input_stream(location.stream(), encoding, "utf-8")


def _detect(sample: bytes, stated: str | None) -> str:
    for mark, encoding in _MARKS:
        if sample.startswith(mark):
            return encoding
    if stated:
        return stated
    start = sample[:64]
    if start.count(0) > len(start) // 4:
        return "utf-16-le" if start[1::2].count(0) > start[::2].count(0) else "utf-16-be"
    try:
        codecs.getincrementaldecoder("utf-8")().decode(sample)
    except UnicodeDecodeError:
        if not _is_western(sample):
            raise
        return "cp1252"
    return "utf-8"


def _is_western(sample: bytes) -> bool:
    """Western text has an accent here and there; other scripts and broken UTF-8 have runs."""
    as_utf8 = sample.decode("utf-8", "ignore")
    high = sample.translate(bytes(128) + b"\1" * 128)
    return as_utf8.isascii() and high.count(b"\1\1\1") * 30 <= high.count(1)
