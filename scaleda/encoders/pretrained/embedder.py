"""A pretrained network for any kind of input, held as the files that a model stores."""

import hashlib
import importlib
import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pyarrow as pa

from scaleda.arrays.ragged import Ragged
from scaleda.errors import ScaledaError
from scaleda.inputs import input_kind

if TYPE_CHECKING:
    from scaleda.encoders.pretrained.base import PretrainedNetwork

log = logging.getLogger(__name__)
_LIBRARIES = {"images": "timm", "sentences": "sentence-transformers"}  # by the extra's name


@dataclass(frozen=True)
class Embedder:
    """A network that turns one part of each row into a vector. Using it downloads nothing."""

    kind: str  # of the input that it reads
    files: dict[str, bytes]

    @classmethod
    def fetch(cls, name: str, kind: str, prompt: str | None = None) -> Self:
        """Load a network by its name on the Hugging Face Hub, or from a folder."""
        empty = cls(kind, {})
        with empty._folder() as folder:
            try:
                empty._network_class.export(name, folder, prompt)
            except (OSError, RuntimeError, ValueError, KeyError) as error:
                cause = str(error).partition("\n")[0]
                raise ScaledaError(
                    f"{empty.library} cannot load the embedder {name!r}: {cause}"
                ) from None
            return cls(kind, _read(folder))

    def __reduce__(self) -> tuple[Any, ...]:
        return Embedder, (self.kind, self.files)

    @property
    def library(self) -> str:
        """The package that must be installed to run it."""
        return _LIBRARIES.get(self._extra, self._extra)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of its files, under which its vectors are cached."""
        content = b"".join(self.files[name] for name in sorted(self.files))
        return hashlib.sha256(content).hexdigest()[:16]

    @property
    def length(self) -> int:
        """The length of its vectors."""
        return self._network.length

    @property
    def examples(self) -> int:
        """About how many rows its fine-tuning should meet, over all epochs."""
        return self._network.EXAMPLES

    def load(self) -> "PretrainedNetwork":
        """A copy of the network that may be trained."""
        with self._folder() as folder:
            return self._network_class.load(folder)

    def with_weights(self, trained: "PretrainedNetwork") -> "Embedder":
        """The embedder that has the weights of a result of `load`."""
        with self._folder() as folder:
            trained.save(folder)
            return Embedder(self.kind, _read(folder))

    def quantised(self) -> "Embedder":
        """The embedder with 8-bit weights. One that is not for texts stays as it is."""
        if self.is_quantised:
            return self
        with self._folder() as folder:
            try:
                self._network.to("cpu").quantise(folder)
            except RuntimeError as error:
                cause = str(error).partition("\n")[0]
                raise ScaledaError(
                    f"Leave out quantise: ONNX cannot hold this network. {cause}"
                ) from None
            return Embedder(self.kind, _read(folder))

    @property
    def is_quantised(self) -> bool:
        """Whether it runs in ONNX Runtime."""
        return any(name.endswith(".onnx") for name in self.files)

    def warn_if_gpu_is_idle(self) -> None:
        """For a user who has asked for a GPU."""
        if self.is_quantised:
            log.warning("A GPU cannot help to embed: with quantise=true, that runs on the CPU.")

    def embed(self, rows: pa.Table, device: str, in_16_bits: bool = True) -> pa.FixedSizeListArray:
        """One vector for each stored row. Rows that repeat another are not embedded again.

        Only a GPU works `in_16_bits`.
        """
        content = input_kind(self.kind).content(rows).dictionary_encode("encode")
        vectors = self._network.embed(Ragged.from_bytes(content.dictionary), device, in_16_bits)
        vectors = vectors[content.indices.to_numpy()]
        return pa.FixedSizeListArray.from_arrays(vectors.ravel(), self.length)

    @cached_property
    def _network(self) -> "PretrainedNetwork":
        return self.load()

    @property
    def _extra(self) -> str:
        """The name of its module in this folder, and of the extra that installs its library."""
        return str(input_kind(self.kind).embedder_backend)

    @property
    def _network_class(self) -> "type[PretrainedNetwork]":
        try:
            return importlib.import_module(f"{__package__}.{self._extra}").Network  # type: ignore[no-any-return]
        except ImportError as error:
            raise ScaledaError(
                f"Embedding {self._extra} needs {self.library} ({error}). "
                f'In the checkout of scaleda, run: pip install ".[{self._extra}]"'
            ) from None

    @contextmanager
    def _folder(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory() as scratch:
            for name, content in self.files.items():
                Path(scratch, name).parent.mkdir(parents=True, exist_ok=True)
                Path(scratch, name).write_bytes(content)
            yield Path(scratch)


def _read(folder: Path) -> dict[str, bytes]:
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
