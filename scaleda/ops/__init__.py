"""The few operations that models are written in, and their two back ends.

`cpu` works on NumPy arrays with Numba kernels, and needs no PyTorch. `torch` works on tensors on
any device, with gradients.
"""

from scaleda.ops.base import Ops
from scaleda.ops.cpu import CPU


def backend(device: str, needs_torch: bool) -> Ops:
    """The back end that scores on a device, such as "cpu" or "cuda"."""
    if device == "cpu" and not needs_torch:
        return CPU
    from scaleda.ops.torch import torch_backend

    return torch_backend(device)
