"""Texts through a sentence-transformers encoder. A row's text columns are read as one text."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
from sentence_transformers import SentenceTransformer
from transformers.utils import logging

from scaleda.arrays.dense import Array
from scaleda.inputs.text import text_columns


@contextmanager
def _no_progress_bars() -> Iterator[None]:
    was_enabled = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        if was_enabled:
            logging.enable_progress_bar()


@_no_progress_bars()
def export(name: str, folder: Path) -> None:
    """Download a sentence-transformers model, and save it in `folder`."""
    SentenceTransformer(name, device="cpu").save(
        str(folder), create_model_card=False, safe_serialization=True
    )


class Network:
    """A sentence-transformers model that `export` saved. `length` is that of its vectors."""

    @_no_progress_bars()
    def __init__(self, folder: Path) -> None:
        self._network = SentenceTransformer(str(folder), device="cpu", local_files_only=True)
        self.length = len(self._network.encode("", show_progress_bar=False))

    def embed(self, rows: pa.Table, device: str) -> Array:
        """One vector for the text of each row."""
        columns = [rows[name].to_pylist() for name in text_columns(rows)]
        texts = ["\n".join(filter(None, parts)) for parts in zip(*columns, strict=True)]
        vectors: Array = self._network.encode(
            texts, batch_size=64, device=device, show_progress_bar=False
        )
        return vectors
