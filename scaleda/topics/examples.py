"""A row as people are shown it: the start of its text, or a thumbnail."""

import base64
import io

import pyarrow as pa

from scaleda.artifact.topic import Example
from scaleda.inputs.image import open_upright

_SNIPPET = 200  # characters
_THUMBNAIL = 96, 96


def snippet(rows: pa.Table, row: int) -> str:
    texts = [rows[name][row].as_py() for name in rows.column_names if name.startswith("text_")]
    return " ".join(" ".join(filter(None, texts)).split())[:_SNIPPET]


def example(rows: pa.Table, row: int) -> Example:
    text = snippet(rows, row)
    picture = _thumbnail(rows["image"][row].as_py()) if "image" in rows.column_names else None
    return Example(id=rows["item_id"][row].as_py(), text=text or None, thumbnail=picture)


def _thumbnail(content: bytes) -> str:
    picture = open_upright(content)
    picture.thumbnail(_THUMBNAIL)
    picture.save(jpeg := io.BytesIO(), "JPEG", quality=80)
    return base64.b64encode(jpeg.getvalue()).decode()
