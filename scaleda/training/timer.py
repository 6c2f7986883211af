"""A timer on which all workers agree, so that they stop for a checkpoint after the same step."""

import time

from scaleda.training.distributed import Communicator


class SharedTimer:
    """It goes by the first worker's clock. Every worker must call `is_due` after every step."""

    def __init__(self, seconds: float, comm: Communicator) -> None:
        self._seconds, self._comm = seconds, comm
        self.restart()

    def restart(self) -> None:
        """Count from now."""
        self._start, self._steps, self._next_look = time.monotonic(), 0, 1

    def is_due(self) -> bool:
        """Whether the time is up. Workers ask again only when about half of the rest has passed."""
        self._steps += 1
        if self._steps < self._next_look:
            return False
        passed = max(self._comm.all_gather_objects(time.monotonic() - self._start)[0], 1e-9)
        self._next_look += int(self._steps * min(1, (self._seconds - passed) / passed / 2))
        return passed >= self._seconds
