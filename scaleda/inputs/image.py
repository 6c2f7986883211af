"""A column of pictures, given as bytes or as paths."""

import io
import threading
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from scaleda.errors import ScaledaError
from scaleda.inputs.cells import RowErrors, is_text
from scaleda.limits import Limits
from scaleda.storage.location import Location

if TYPE_CHECKING:
    from PIL.Image import Image

_OPENING = threading.Lock()


def as_images(
    values: pa.Array, column: str, folder: Location, limits: Limits
) -> tuple[pa.Array, RowErrors]:
    """The bytes of each picture. A path may start from `folder`."""
    if pa.types.is_struct(values.type) and values.type.get_field_index("bytes") >= 0:
        values = values.field("bytes")  # as Hugging Face's data sets store pictures
    if is_text(values.type):
        values = pa.array([_read(path, folder, limits) for path in values.to_pylist()])
    try:
        images = values.cast(pa.large_binary())
    except pa.ArrowNotImplementedError:
        raise ScaledaError(f"Column {column!r} holds {values.type}, not bytes or paths.") from None
    faults = np.array([_fault(image.as_py(), limits) for image in images], str)
    return images, {f"{column!r} {fault}": faults == fault for fault in set(faults) - {""}}


def open_upright(content: bytes) -> "Image":
    """In RGB, and turned as its camera says."""
    from PIL import ImageOps

    return ImageOps.exif_transpose(_open(content)).convert("RGB")


def _read(path: str | None, folder: Location, limits: Limits) -> bytes | None:
    places = (folder / path, Location.of(path)) if path else ()
    if place := next((place for place in places if place.info().is_file), None):
        with place.open() as file:
            return bytes(file.read(min(file.size(), limits.row_bytes + 1)))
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
