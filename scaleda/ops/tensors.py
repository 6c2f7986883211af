"""From the host's arrays to a device, without making the host wait for it."""

import numpy as np
import torch
from torch import Tensor

from scaleda.arrays.dense import Array


def to_tensor(array: Array, device: torch.device) -> Tensor:
    tensor = torch.from_numpy(np.require(array, requirements=["C", "W"]))
    if device.type == "cuda":
        tensor = tensor.pin_memory()
    return tensor.to(device, non_blocking=True)


def can_use_kernels(tensor: Tensor) -> bool:
    return tensor.device.type == "cpu" and tensor.dtype == torch.float32


def to_array(tensor: Tensor) -> Array:
    """For a kernel, and without a copy."""
    return tensor.detach().contiguous().numpy()
