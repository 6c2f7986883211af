"""Converting between NumPy arrays and PyTorch tensors."""

import numpy as np
import torch
from torch import Tensor

from scaleda.arrays.dense import Array


def to_tensor(array: Array | Tensor, device: torch.device) -> Tensor:
    """An array as a tensor on `device`. The host does not wait for the copy."""
    if isinstance(array, Tensor):
        return array.to(device)
    tensor = torch.from_numpy(np.require(array, requirements=["C", "W"]))
    if device.type == "cuda":
        tensor = tensor.pin_memory()
    return tensor.to(device, non_blocking=True)


def can_use_kernels(tensor: Tensor) -> bool:
    """Whether a tensor suits the Numba kernels, which take float32 on the CPU."""
    return tensor.device.type == "cpu" and tensor.dtype == torch.float32


def to_array(tensor: Tensor) -> Array:
    """A tensor as a contiguous array on the host, without a copy if possible."""
    return tensor.detach().cpu().contiguous().numpy()
