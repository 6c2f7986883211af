"""Input of a column of pictures, given as bytes or as paths."""

import base64
import io
import threading
from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from scaleda.arrays.dense import contiguous
from scaleda.errors import ScaledaError
from scaleda.inputs.base import Converted, InputKind, NamedColumn, ReadContext
from scaleda.inputs.cells import find_blanks, is_text
from scaleda.limits import Limits
from scaleda.storage.location import Location

if TYPE_CHECKING:
    from PIL.Image import Image

_OPENING = threading.Lock()
_THUMBNAIL = 96, 96


class ImageInput(InputKind):
    """Stores the bytes of each picture as the column `image`, for a network to embed."""

    noun, embedder_backend, default_embedder = "images", "images", "timm/resnet18.a1_in1k"

    def convert(self, columns: list[NamedColumn], context: ReadContext) -> Converted:
        ((column, values),) = columns
        if values.null_count == len(values):  # whose type a reader can only guess
            values = pa.nulls(len(values), pa.binary())
        if pa.types.is_struct(values.type) and values.type.get_field_index("bytes") >= 0:
            values = values.field("bytes")  # as Hugging Face's data sets store pictures
        is_blank = find_blanks(values) & context.is_for_scoring
        if is_text(values.type):
            values = pa.array([_read(path, context) for path in values.to_pylist()])
        try:
            images = values.cast(pa.large_binary())
        except pa.ArrowNotImplementedError:
            raise ScaledaError(
                f"Column {column!r} holds {values.type}, not bytes or paths."
            ) from None
        faults = np.array([_fault(image.as_py(), context.limits) for image in images], str)
        faults[is_blank] = ""
        errors = {f"{column!r} {fault}": faults == fault for fault in set(faults) - {""}}
        return {"image": images}, errors

    def content(self, rows: pa.Table) -> pa.Array:
        return contiguous(rows["image"])

    def linked_files(self, chunks: Iterable[pa.Array], folder: Location) -> Iterator[Location]:
        for paths in takewhile(lambda values: is_text(values.type), chunks):
            yield from filter(None, (_locate(path, folder) for path in paths.to_pylist()))

    def preview(self, rows: pa.Table, row: int) -> dict[str, str]:
        if not (content := rows["image"][row].as_py()):
            return {}
        picture = open_upright(content)
        picture.thumbnail(_THUMBNAIL)
        picture.save(jpeg := io.BytesIO(), "JPEG", quality=80)
        return {"thumbnail": base64.b64encode(jpeg.getvalue()).decode()}


def open_upright(content: bytes) -> "Image":
    """Decode a picture to RGB on white, and turn it as its EXIF data says."""
    from PIL import Image, ImageOps

    picture = ImageOps.exif_transpose(_open(content))
    if picture.mode.startswith("I"):  # 16 bits of grey, which Pillow would clip at 255
        picture = Image.fromarray((np.asarray(picture).clip(0, 65535) >> 8).astype(np.uint8))
    if picture.has_transparency_data:
        white = Image.new("RGBA", picture.size, "white")
        picture = Image.alpha_composite(white, picture.convert("RGBA"))
    return picture.convert("RGB")


def _locate(path: str | None, folder: Location) -> Location | None:
    places = (folder / path, Location.of(path)) if path else ()
    return next((place for place in places if place.info().is_file), None)


def _read(path: str | None, context: ReadContext) -> bytes | None:
    if place := _locate(path, context.folder or Location.of(".")):
        with place.open() as file:
            return bytes(file.read(min(file.size(), context.limits.row_bytes + 1)))
    return None


def _fault(content: bytes | None, limits: Limits) -> str:
    from PIL.Image import DecompressionBombError

    if content is None:
        return "names no file"
    if len(content) > limits.row_bytes:
        return f"has more bytes than {limits.describe('row_bytes')}"
    try:
        picture = _open(content)
        if picture.width * picture.height > limits.image_pixels:
            return f"has more pixels than {limits.describe('image_pixels')}"
        picture.draft(None, (1, 1))  # a JPEG is then checked at an eighth of its size
        picture.load()
    except (OSError, ValueError, SyntaxError, DecompressionBombError):
        return "is a broken image"
    return ""


def _open(content: bytes) -> "Image":
    """Read only the header. Pillow's limit on pixels is a global, and gives way to ours."""
    from PIL import Image

    with _OPENING:
        theirs, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            return Image.open(io.BytesIO(content))
        finally:
            Image.MAX_IMAGE_PIXELS = theirs


KIND = ImageInput()
