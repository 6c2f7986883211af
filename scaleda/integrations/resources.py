"""What a step may use, without importing the engine that provides it."""

from dataclasses import dataclass
from typing import Literal

from scaleda.errors import ScaledaError


@dataclass(frozen=True)
class Resources:
    engine: Literal["local", "ray"] = "local"
    workers: int = 1
    gpu: bool = False
    cpus_per_worker: int | None = None  # by default 1 on a cluster; an equal share of this machine

    @property
    def on_ray(self) -> bool:
        return self.engine == "ray" or self.workers > 1

    def local_device(self) -> str:
        import torch

        if self.gpu and not torch.cuda.is_available():
            raise ScaledaError(
                f"--gpu was asked for, but PyTorch {torch.__version__} finds no CUDA device here."
            )
        return "cuda" if self.gpu else "cpu"
