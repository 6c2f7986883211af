"""Moving all the arrays of a batch between the host and a device, as one buffer."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass, replace
from itertools import accumulate
from math import prod
from typing import Any

import numpy as np
import torch
from torch import Tensor

from scaleda.arrays.dense import Array
from scaleda.ops.module import as_tensors

_ALIGNMENT = 64  # bytes


def map_leaves(function: Callable[[Any], Any], kind: type, tree: Any) -> Any:
    """A copy of some dataclasses, dicts, lists and tuples, with each value of one kind mapped."""
    if isinstance(tree, kind):
        return function(tree)
    if isinstance(tree, dict):
        return {name: map_leaves(function, kind, value) for name, value in tree.items()}
    if isinstance(tree, list | tuple):
        return type(tree)(map_leaves(function, kind, value) for value in tree)
    if is_dataclass(tree) and not isinstance(tree, type):
        parts = {each.name: getattr(tree, each.name) for each in fields(tree)}
        return replace(tree, **map_leaves(function, kind, parts))
    return tree


def as_tensor(array: Array) -> Tensor:
    """An array as a tensor on the host, without a copy if possible. Hashes become signed."""
    array = np.require(array, requirements=["C", "W"])
    return torch.from_numpy(array.view(np.int64) if array.dtype == np.uint64 else array)


def as_array(tensor: Tensor) -> Array:
    """A tensor on the host as a contiguous array, without a copy if possible."""
    return tensor.detach().contiguous().numpy()


class Layout:
    """The place in one buffer of bytes of each array or tensor of a `tree`."""

    def __init__(self, tree: Any, kind: type) -> None:
        self._tree, self._kind, self.leaves = tree, kind, dict[int, Any]()
        map_leaves(lambda leaf: self.leaves.setdefault(id(leaf), leaf), kind, tree)
        sizes = (leaf.nbytes + -leaf.nbytes % _ALIGNMENT for leaf in self.leaves.values())
        *self._starts, self.size = accumulate(sizes, initial=0)

    def views(self, buffer: Tensor) -> dict[int, Tensor]:
        """Each leaf's part of a buffer, with its shape and type, under the leaf's key."""
        views = {}
        for (key, leaf), start in zip(self.leaves.items(), self._starts, strict=True):
            kind = leaf.dtype if self._kind is Tensor else as_tensor(np.empty(0, leaf.dtype)).dtype
            part = buffer[start : start + prod(leaf.shape) * kind.itemsize]
            views[key] = part.view(kind).view(leaf.shape)
        return views

    def rebuild(self, buffer: Tensor) -> Any:
        """The tree, with views of a filled buffer in place of its leaves."""
        views = self.views(buffer)
        return map_leaves(lambda leaf: views[id(leaf)], self._kind, self._tree)


class Transfers:
    """The copies to and from one device."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._stream = torch.cuda.Stream(device) if device.type == "cuda" else None  # type: ignore[no-untyped-call]

    def stage(self, arrays: Any) -> Callable[[], Any]:
        """Pack arrays into one pinned buffer, in any thread. Calling the result uploads them."""
        layout = Layout(arrays, np.ndarray)
        with torch.cuda.device(self._device if self._stream else -1):  # a new thread starts on 0
            buffer = torch.empty(layout.size, dtype=torch.uint8, pin_memory=bool(self._stream))
        for key, view in layout.views(buffer).items():
            view.numpy().view(layout.leaves[key].dtype)[...] = layout.leaves[key]
        return lambda: layout.rebuild(self._copy(buffer))

    def _copy(self, buffer: Tensor) -> Tensor:
        """On a stream of its own, so that it runs beside the kernels of the step before."""
        if not self._stream:
            return buffer.to(self._device)
        with torch.cuda.stream(self._stream):
            copy = buffer.to(self._device, non_blocking=True)
        (computing := torch.cuda.current_stream(self._device)).wait_stream(self._stream)
        copy.record_stream(computing)
        return copy

    def download(self, values: Any) -> Any:
        """The tensors as NumPy arrays."""
        layout = Layout(values, Tensor)
        buffer = torch.empty(layout.size, dtype=torch.uint8, device=self._device)
        for key, view in layout.views(buffer).items():
            view.copy_(layout.leaves[key].detach())
        return map_leaves(as_array, Tensor, layout.rebuild(buffer.cpu()))


def separate_tensors(weights: Mapping[str, Any]) -> dict[str, Tensor]:
    """Weights as safetensors needs them: tensors on the CPU, contiguous, that share no memory."""
    tensors = {name: tensor.cpu() for name, tensor in as_tensors(weights).items()}
    users = Counter(tensor.untyped_storage().data_ptr() for tensor in tensors.values())
    return {
        name: (
            tensor.clone() if users[tensor.untyped_storage().data_ptr()] > 1 else tensor
        ).contiguous()
        for name, tensor in tensors.items()
    }
