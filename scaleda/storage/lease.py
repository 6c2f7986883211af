"""An expiring lease on a folder, which needs no more than an object store offers.

Each claimant writes a file of its own and then lists the others. Of two at once, at least one
sees the other, provided that a listing shows every finished write, as on S3 and on disks.
"""

import logging
import os
import random
import socket
import threading
import time
import uuid
from contextlib import suppress
from typing import Self

from scaleda.errors import ScaledaError
from scaleda.limits import LEASE_SECONDS, wait_seconds
from scaleda.records import Record
from scaleda.storage.location import Location

log = logging.getLogger(__name__)
_POLL_SECONDS = 1
_ATTEMPTS = 3  # two claimants may both see each other, and both step back


def _processes() -> str:
    """The same for two processes only if each can look the other up by its id."""
    with suppress(OSError):
        return f"{socket.gethostname()} {os.readlink('/proc/self/ns/pid')}"
    return socket.gethostname() if os.name == "posix" else uuid.uuid4().hex


class _Claim(Record):
    host: str
    pid: int
    expires: float

    def is_live(self) -> bool:
        if self.host == _processes():
            try:
                os.kill(self.pid, 0)
            except ProcessLookupError:
                return False
            except PermissionError:
                pass
        return time.time() < self.expires


class Lease:
    """The sole right to write in a folder, for a `with` block. A thread keeps renewing it."""

    def __init__(self, folder: Location, seconds: float = LEASE_SECONDS) -> None:
        self._folder, self.seconds = folder, seconds
        self._file = folder / f"_lease/{uuid.uuid4().hex}.json"
        self._expires, self._is_over = 0.0, threading.Event()
        self._own_folders = [self._file.parent] + [folder] * (not folder.exists())
        self._renewer = threading.Thread(target=self._renew, daemon=True)

    def __enter__(self) -> Self:
        self._outwait(self._rival())
        for _ in range(_ATTEMPTS):
            self._write()
            if not (rival := self._rival()):
                self._renewer.start()
                return self
            self._file.delete()
            time.sleep(random.random() / 2)
        assert rival is not None
        raise ScaledaError(
            f"Another run holds the lease on {self._folder}: process {rival.pid} on "
            f"{rival.host.split()[0]}. If that has died, its lease ends in "
            f"{max(0, rival.expires - time.time()):.0f} seconds."
        )

    def __exit__(self, *exception: object) -> None:
        self._is_over.set()
        self._renewer.join()
        self._file.delete()
        for folder in self._own_folders if self._folder.is_local else ():
            with suppress(OSError):
                os.rmdir(folder.path)  # which fails if it holds an output, or another run's claim

    def check(self) -> None:
        """Refuse to go on if the lease has expired, as after a long pause of this process."""
        if time.time() >= self._expires:
            raise ScaledaError(
                f"The lease on {self._folder} ran out, so another run may be at work there, and "
                "this one stopped before publishing. Run the command again."
            )

    def _outwait(self, rival: _Claim | None) -> None:
        """Wait for a lease of another machine that ends soon. If it is renewed, its run lives."""
        if not rival or rival.host == _processes() or rival.expires > time.time() + wait_seconds():
            return
        log.info("Waiting to see whether the run on %s has died.", rival.host.split()[0])
        while self._rival() == rival:
            time.sleep(_POLL_SECONDS)

    def _write(self) -> None:
        expires = time.time() + self.seconds
        claim = _Claim(host=_processes(), pid=os.getpid(), expires=expires)
        self._file.write(claim.model_dump_json().encode())
        if not self._renewer.is_alive() or time.time() < self._expires:
            self._expires = expires  # a lease that lapsed during the write stays lost

    def _renew(self) -> None:
        while not self._is_over.wait(self.seconds / 4) and time.time() < self._expires:
            with suppress(OSError, ScaledaError):
                self._write()

    def _rival(self) -> _Claim | None:
        for name in self._file.parent.listing():
            if name.endswith(".json") and (file := self._file.parent / name) != self._file:
                with suppress(FileNotFoundError):
                    claim = _Claim.model_validate_json(file.read())
                    if claim.is_live():
                        return claim
                    file.delete()
        return None
