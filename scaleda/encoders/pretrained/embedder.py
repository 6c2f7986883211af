"""A pretrained network for any kind of input, held as the files that a model stores."""

import hashlib
import importlib
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from scaleda.arrays.dense import Array
from scaleda.errors import ScaledaError

_LIBRARIES = {"images": "timm", "sentences": "sentence-transformers"}  # by the extra's name


@dataclass(frozen=True)
class Embedder:
    """A frozen network that turns rows into vectors. Scoring with it downloads nothing."""

    extra: str  # the name of its module in this folder, and of the extra that installs it
    files: dict[str, bytes]

    @classmethod
    def fetch(cls, name: str, extra: str) -> "Embedder":
        """Load a network by its name on the Hugging Face Hub, or from a folder."""
        backend = _backend(extra)
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            try:
                backend.export(name, folder)
            except (OSError, RuntimeError, ValueError, KeyError) as error:
                cause = str(error).partition("\n")[0]
                raise ScaledaError(
                    f"{_LIBRARIES.get(extra, extra)} cannot load the embedder {name!r}: {cause}"
                ) from None
            paths = sorted(path for path in folder.rglob("*") if path.is_file())
            return cls(
                extra, {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
            )

    def __reduce__(self) -> tuple[Any, ...]:
        return Embedder, (self.extra, self.files)

    @property
    def library(self) -> str:
        """The package that must be installed to run it."""
        return _LIBRARIES.get(self.extra, self.extra)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of its files, under which its vectors are cached."""
        return hashlib.sha256(
            b"".join(self.files[name] for name in sorted(self.files))
        ).hexdigest()[:16]

    @cached_property
    def _network(self) -> Any:
        with tempfile.TemporaryDirectory() as scratch:
            for name, content in self.files.items():
                Path(scratch, name).parent.mkdir(parents=True, exist_ok=True)
                Path(scratch, name).write_bytes(content)
            return _backend(self.extra).Network(Path(scratch))

    @cached_property
    def length(self) -> int:
        """The length of its vectors."""
        return int(self._network.length)

    def embed(self, rows: pa.Table, device: str) -> pa.FixedSizeListArray:
        """One vector for each stored row."""
        vectors: Array = np.zeros((0, self.length), np.float32)
        if len(rows):
            # Without TF32, so that a GPU's vectors agree with a CPU's.
            with torch.no_grad(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
                vectors = self._network.embed(rows, device)
        return pa.FixedSizeListArray.from_arrays(vectors.astype(np.float32).ravel(), self.length)


def _backend(extra: str) -> ModuleType:
    try:
        return importlib.import_module(f"{__package__}.{extra}")
    except ImportError as error:
        raise ScaledaError(
            f"Embedding {extra} needs {_LIBRARIES.get(extra, extra)} ({error}). "
            f'In the checkout of scaleda, run: pip install ".[{extra}]"'
        ) from None
