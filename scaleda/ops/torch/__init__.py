"""The back end of tensors, which trains anywhere and scores on a GPU."""

from functools import cache

from scaleda.ops.torch.kernels import KernelOps
from scaleda.ops.torch.tensors import TorchOps


@cache
def torch_backend(device: str) -> TorchOps:
    """The fastest back end with gradients for a device, such as "cpu" or "cuda:1"."""
    return KernelOps(device) if device == "cpu" else TorchOps(device)
