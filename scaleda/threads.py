"""Spreading work over this machine's cores. The kernels and Arrow let go of Python's lock."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from itertools import chain, islice
from typing import TypeVar

import pyarrow as pa
from threadpoolctl import threadpool_limits

_In = TypeVar("_In")
_Out = TypeVar("_Out")
_MOST_THREADS = 16  # each holds a piece of the input in memory


class _SingleThreadedBlas:
    """Keeps NumPy's own threads from competing with ours, until the last of any callers is done."""

    def __init__(self) -> None:
        self._lock, self._callers, self._limits = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._callers:
                self._limits.enter_context(threadpool_limits(1, "blas"))
            self._callers += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._callers -= 1
            if not self._callers:
                self._limits.close()


_ONE_BLAS_THREAD = _SingleThreadedBlas()


def thread_count() -> int:
    """The number of cores that this process may use, or OMP_NUM_THREADS if that is set."""
    return min(int(pa.cpu_count()), _MOST_THREADS)


def map_in_threads(work: Callable[[_In], _Out], values: Iterable[_In]) -> Iterator[_Out]:
    """`map` on all cores. The calling thread makes the values, at most one ahead of the others."""
    rest, count = iter(values), thread_count()
    first = list(islice(rest, min(2, count)))
    if len(first) < 2:
        yield from map(work, chain(first, rest))
        return
    running, waiting = deque[Future[_Out]](), chain(iter(first), rest)
    del first
    with _ONE_BLAS_THREAD, ThreadPoolExecutor(count) as pool:
        for value in waiting:
            running.append(pool.submit(work, value))
            if len(running) > count:
                yield running.popleft().result()
        yield from (each.result() for each in running)


def ahead(values: Iterable[_Out]) -> Iterator[_Out]:
    """The same values, each made in another thread while the caller uses the one before."""
    rest = iter(values)
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(list, islice(rest, 1))
        while made := coming.result():
            coming = pool.submit(list, islice(rest, 1))
            yield made.pop()
