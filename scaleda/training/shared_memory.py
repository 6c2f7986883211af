"""Memory that the workers of one machine all map. All of them must call each function.

It is an unnamed file of the first worker's, which the others open through Linux's /proc. Unlike
one in /dev/shm, it is not limited in containers, and it goes when the workers do, however they end.
"""

import mmap
import os
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import BinaryIO

import torch
import torch.distributed as dist
from torch import Tensor


def is_possible(group: dist.ProcessGroup) -> bool:
    """Whether all workers are on one Linux machine, and can map each other's memory."""
    with _file(0, group, OSError) as file:
        missing = torch.tensor(int(file is None))
    dist.all_reduce(missing, group=group)
    return not missing


def empty(count: int, dtype: torch.dtype, group: dist.ProcessGroup) -> Tensor:
    """An uninitialised flat tensor whose memory all workers share."""
    with _file(max(1, count) * dtype.itemsize, group) as file:
        assert file is not None
        return torch.frombuffer(mmap.mmap(file.fileno(), 0), dtype=dtype)[:count]


@contextmanager
def _file(
    size: int, group: dist.ProcessGroup, *tolerated: type[Exception]
) -> Iterator[BinaryIO | None]:
    """None for a worker that is elsewhere, or that meets a tolerated error."""
    with ExitStack() as stack:
        file, offer = None, ["", uuid.uuid4().hex]
        if dist.get_rank() == 0 and hasattr(os, "memfd_create"):
            with suppress(*tolerated):
                stack.callback(os.close, descriptor := os.memfd_create(offer[1]))
                os.ftruncate(descriptor, size)
                offer[0] = f"/proc/{os.getpid()}/fd/{descriptor}"
        dist.broadcast_object_list(offer, 0, group)
        path, name = offer
        with suppress(*tolerated):
            if name in os.readlink(path):  # on another machine, that path is not this file
                file = stack.enter_context(open(path, "r+b"))
        yield file
        dist.barrier(group)
