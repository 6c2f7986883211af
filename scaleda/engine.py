"""Where the work of a command runs. `integrations/ray/engine.py` has the other engine."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar, Self, TypeVar

from scaleda.errors import ScaledaError
from scaleda.storage.location import Location
from scaleda.threads import map_in_threads

if TYPE_CHECKING:
    from scaleda.training.checkpoint import Checkpoint
    from scaleda.training.loop import ProgressListener
    from scaleda.training.tuning import Tuner, TuningResult

_T = TypeVar("_T")


@dataclass(frozen=True)
class Engine:
    """Runs all work in this process, on its CPU or its GPU."""

    IS_LOCAL: ClassVar[bool] = True

    gpu: bool = False
    workers: int = 1

    @property
    def device(self) -> str:
        """The device for the work that stays in this process. A GPU that is missing is an error."""
        return find_gpu() if self.gpu else "cpu"

    def with_local_gpu(self) -> Self:
        """This engine with a GPU, if it runs on this machine and the machine has one."""
        import torch

        return replace(self, gpu=self.gpu or (self.IS_LOCAL and torch.cuda.is_available()))

    def on_cpus(self) -> Self:
        """This engine for work that has no use for a GPU."""
        return replace(self, gpu=False)

    def map(
        self, task: Callable[[int, str], _T], count: int, in_threads: bool = False
    ) -> Iterator[_T]:
        """`task(number, device)` for each shard, or other numbered piece of work, in any order.

        With `in_threads`, a process may run several tasks at once.
        """
        device = self.device
        return (map_in_threads if in_threads else map)(lambda n: task(n, device), range(count))

    def train(
        self, tuner: "Tuner", listener: "ProgressListener"
    ) -> "tuple[TuningResult, Checkpoint]":
        """Choose among the tuner's candidates, and train the winner."""
        return tuner.run_alone(self.device, listener)

    def session(self) -> AbstractContextManager[None]:
        """A block whose steps share any workers that the first of them starts."""
        return nullcontext()

    def require_shared(self, reads: Location | None = None, writes: Location | None = None) -> None:
        """Refuse a published folder, or one to write in, that some workers cannot reach."""

    def scratch(self) -> AbstractContextManager[Location]:
        """A temporary folder that all workers reach."""
        return _temporary_folder()


@contextmanager
def _temporary_folder() -> Iterator[Location]:
    with tempfile.TemporaryDirectory() as path:
        yield Location.of(path)


def find_gpu() -> str:
    """The name of this machine's GPU as a device."""
    import torch

    if not torch.cuda.is_available():
        raise ScaledaError(
            f"--gpu was asked for, but PyTorch {torch.__version__} finds no CUDA device here."
        )
    return "cuda"
