"""Paths and URIs behind one small interface."""

import errno
import os
import re
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import IO, TypeVar
from urllib.parse import unquote

import pyarrow as pa
from pyarrow import fs

from scaleda.errors import ScaledaError
from scaleda.storage import remote

_In = TypeVar("_In")
_Out = TypeVar("_Out")
_REQUESTS = 16
_LOCAL = fs.LocalFileSystem(use_mmap=True)
# Hadoop writes one slash where there is no host. One letter before the colon is a drive.
_URI = re.compile(r"(?s)([A-Za-z][\w+.-]+):(?://|(?=/))(.*)")
_OPTIONS = re.compile(r"(\?\w+=[^?]*)$")  # any other question mark belongs to a glob


@contextmanager
def explain_write_errors(where: object) -> Iterator[None]:
    """Turn a full disk or quota into a message that names what could not be written."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise ScaledaError(
            f"Cannot write {where}: {os.strerror(error.errno)}. Make room, and run the command "
            "again; what was finished is kept."
        ) from None


@contextmanager
def spill_file() -> Iterator[IO[bytes]]:
    """A temporary file for data that memory should not hold."""
    where = f"a temporary file in {tempfile.gettempdir()} (TMPDIR)"
    with explain_write_errors(where), tempfile.TemporaryFile() as file:
        yield file


@dataclass(frozen=True)
class Location:
    """A file or folder that `pyarrow.fs` opens. Being only text, it can be sent to a worker."""

    root: str  # empty on the local disk, else `scheme://bucket`, with the URI's options if any
    path: str

    @classmethod
    def of(cls, where: "str | os.PathLike[str] | Location") -> "Location":
        """The location of a path or a URI. A local path is made absolute."""
        if isinstance(where, Location):
            return where
        text = os.fspath(where)
        if not (uri := _URI.fullmatch(text)):
            return cls("", os.path.abspath(os.path.expanduser(text)).replace(os.sep, "/"))
        scheme, (address, options, *_) = uri[1].lower(), (*_OPTIONS.split(uri[2]), "")
        bucket, slash, path = address.rstrip("/").partition("/")
        if scheme == "file" and bucket in ("", "localhost"):
            return cls.of(unquote(f"/{path}"))
        return cls(f"{scheme}://{bucket}{options}", slash + path)

    def __truediv__(self, name: str) -> "Location":
        return Location(self.root, f"{self.path.rstrip('/')}/{name}")

    def __str__(self) -> str:
        root = self.root.partition("?")[0]
        return re.sub(r"://.*:.*@", "://", root) + self.path  # never shows credentials

    @property
    def uri(self) -> str:
        """The text that `Location.of` reads back, with any options and credentials."""
        root, mark, options = self.root.partition("?")
        return root + self.path + mark + options

    def lend_access(self, shown: str) -> str:
        """A URI as it was shown, with this one's options and credentials if it has this bucket."""
        other = Location.of(shown)
        is_near = other.root and other.root == str(Location(self.root, ""))
        return Location(self.root, other.path).uri if is_near else shown

    @property
    def name(self) -> str:
        """The last part of the path."""
        return self.path.rpartition("/")[2]

    @property
    def parent(self) -> "Location":
        """The folder that holds this file or folder."""
        return Location(self.root, self.path.rpartition("/")[0] or ("" if self.root else "/"))

    @property
    def is_local(self) -> bool:
        """Whether it is on this machine's file system."""
        return not self.root

    def _resolve(self) -> tuple[fs.FileSystem, str]:
        if self.is_local:
            return _LOCAL, self.path
        try:
            filesystem, bucket = remote.filesystem(self.root)
        except (pa.ArrowException, OSError) as error:
            cause = str(error).partition("\n")[0]
            raise ScaledaError(f"Cannot open {self}: {cause}") from None
        return filesystem, bucket.rstrip("/") + self.path

    def info(self) -> fs.FileInfo:
        """Its type, size and time of change."""
        filesystem, path = self._resolve()
        return filesystem.get_file_info(path)

    def exists(self) -> bool:
        """Whether there is a file or a folder here."""
        return bool(self.info().type != fs.FileType.NotFound)

    def listing(self, *, recursive: bool = True) -> dict[str, fs.FileInfo]:
        """What lies below this folder, by relative path and in order; empty if it is no folder."""
        if self.info().type != fs.FileType.Directory:
            return {}
        filesystem, path = self._resolve()
        found = remote.listing(filesystem, path, recursive)
        return {i.path[len(path) :].lstrip("/"): i for i in sorted(found, key=lambda i: i.path)}

    def open(self) -> pa.NativeFile:
        """Open for random access; local files are memory-mapped."""
        filesystem, path = self._resolve()
        return filesystem.open_input_file(path)

    def stream(self) -> pa.NativeFile:
        """Open the file to read it once from start to end."""
        filesystem, path = self._resolve()
        return (fs.LocalFileSystem() if self.is_local else filesystem).open_input_stream(path, None)

    @contextmanager
    def local_copy(self) -> Iterator[str]:
        """A path for a library that maps files; of the file itself, if that is local."""
        if self.is_local:
            yield self.path
            return
        filesystem, path = self._resolve()
        with tempfile.TemporaryDirectory() as folder:
            fs.copy_files(path, copy := os.path.join(folder, self.name), filesystem, _LOCAL)
            yield copy

    def read(self) -> bytes:
        """The file's whole content."""
        with self.open() as file:
            return bytes(file.read())

    def write(self, content: bytes | pa.Buffer) -> None:
        """Write the whole file at once. A failure leaves any earlier file as it was."""
        with self.writer() as file:
            file.write(content)

    @contextmanager
    def writer(self) -> Iterator[pa.NativeFile]:
        """Open a file that takes its place only once the block has ended without an error."""
        with self.atomic_path() as path, pa.OSFile(path, "wb") as file:
            yield file

    @contextmanager
    def atomic_path(self) -> Iterator[str]:
        """A local path to write to. All or nothing: the file takes its place once it is whole."""
        folder = self.parent if self.is_local else Location.of(tempfile.gettempdir())
        draft = folder / f".{uuid.uuid4().hex}.draft"
        try:
            with explain_write_errors(self):
                self.parent._create_folder()
                yield draft.path
                if self.is_local:
                    draft.move(self)
                else:  # a stream that is closed after an error would leave half of an object
                    filesystem, path = self._resolve()
                    fs.copy_files(draft.path, path, _LOCAL, filesystem)
        finally:
            draft.delete()

    def move(self, target: "Location") -> None:
        """Move the file within its file system, or through this machine if that cannot."""
        target.parent._create_folder()
        filesystem, path = self._resolve()
        if not remote.try_move(filesystem, path, target._resolve()[1]):
            with self.local_copy() as copy:
                fs.copy_files(copy, target._resolve()[1], _LOCAL, filesystem)
            self.delete()

    def delete(self) -> None:
        """Remove this file, if it is there."""
        filesystem, path = self._resolve()
        with suppress(FileNotFoundError):
            filesystem.delete_file(path)

    def delete_folder(self) -> None:
        """Remove this folder with all that it holds, if it is there."""
        filesystem, path = self._resolve()
        with suppress(FileNotFoundError):
            remote.delete_folder(filesystem, path)

    def delete_if_empty(self) -> None:
        """Remove this folder if it holds nothing."""
        if not self.listing(recursive=False):
            self.delete_folder()

    def _create_folder(self) -> None:
        filesystem, path = self._resolve()
        if filesystem.type_name not in ("s3", "gcs"):
            filesystem.create_dir(path)


def each_file(work: Callable[[_In], _Out], files: Iterable[_In], store: Location) -> list[_Out]:
    """The result of `work` for each file. On an object store, many requests wait at once."""
    if store.is_local:
        return list(map(work, files))
    with ThreadPoolExecutor(_REQUESTS) as pool:
        return list(pool.map(work, files))
