"""Copying weights from an earlier model, whose words or topics may be in another order."""

from collections import Counter

import numpy as np
from torch import Tensor, nn

from scaleda.arrays.dense import UNKNOWN, Array


def copy_weights(new: Tensor, old: Tensor, *maps: Array) -> None:
    """Copy `old` into `new`, unless their shapes disagree.

    Each of `maps` belongs to one of the first axes. It gives the old position of each new one,
    or `UNKNOWN` for an entry that is new and keeps its value.
    """
    if new.shape[len(maps) :] == old.shape[len(maps) :]:
        kept = [np.flatnonzero(each != UNKNOWN) for each in maps]
        sources = (each[at] for each, at in zip(maps, kept, strict=True))
        new[np.ix_(*kept)] = old[np.ix_(*sources)].to(new.dtype)


def named_tensors(module: nn.Module) -> dict[str, Tensor]:
    """A module's parameters and buffers, by name."""
    return dict([*module.named_parameters(), *module.named_buffers()])


def separate_tensors(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """The tensors as safetensors needs them: on the CPU, contiguous, and sharing no memory."""
    users = Counter(tensor.untyped_storage().data_ptr() for tensor in tensors.values())
    return {
        name: tensor.to("cpu", copy=users[tensor.untyped_storage().data_ptr()] > 1).contiguous()
        for name, tensor in tensors.items()
    }
