"""How a command or a worker, which has its process to itself, collects garbage."""

import atexit
import gc

_COLLECT_AFTER = 100_000  # new objects, in place of Python's 700


def collect_garbage_seldom() -> None:
    """Importing makes many objects and no garbage. Searching them takes a third of its time."""
    gc.set_threshold(_COLLECT_AFTER)
    atexit.register(gc.freeze)
