"""What a step may use, without importing the engine that provides it."""

from dataclasses import dataclass, replace
from typing import Literal

from scaleda.errors import ScaledaError


@dataclass(frozen=True)
class Resources:
    """The engine, the number of workers and the devices that a workflow may use."""

    engine: Literal["local", "ray"] = "local"
    workers: int = 1
    gpu: bool = False
    cpus_per_worker: int | None = None  # by default 1 on a cluster; an equal share of this machine

    @property
    def on_ray(self) -> bool:
        """Whether the work runs on Ray, rather than in this process."""
        return self.engine == "ray" or self.workers > 1

    def with_local_gpu(self) -> "Resources":
        """These resources with this machine's GPU, if it has one and the work is not on Ray."""
        if self.gpu or self.on_ray:
            return self
        import torch

        return replace(self, gpu=torch.cuda.is_available())

    def local_device(self) -> str:
        """The PyTorch device for work in this process. A GPU that is missing is an error."""
        if not self.gpu:
            return "cpu"
        import torch

        if not torch.cuda.is_available():
            raise ScaledaError(
                f"--gpu was asked for, but PyTorch {torch.__version__} finds no CUDA device here."
            )
        return "cuda"
