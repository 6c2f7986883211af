"""A GPU whose round trips to the host are counted, and a simulated one for machines with none."""

from collections import Counter
from contextlib import contextmanager

import torch
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only

aten = torch.ops.aten
_COPIES = aten._to_copy.default, aten.copy_.default


def _needs_values(function, arguments):
    """Whether the host must read a tensor to go on, such as for the shape of the result."""
    if function in (aten.index.Tensor, aten.index_put_.default, aten.index_put.default):
        return any(index is not None and index.dtype == torch.bool for index in arguments[1])
    return bool(
        {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output} & {*function.tags}
    )


class WatchedGPU(TorchDispatchMode):
    """Counts this thread's `uploads` and their `bytes`, its `downloads`, and its other `waits`."""

    name = "cuda"

    def __init__(self):
        super().__init__()
        self._counts = Counter()

    @contextmanager
    def counting(self):
        self._counts = Counter()
        counts, is_real = self._counts, self.name == "cuda"
        yield counts
        self._counts = Counter()
        if is_real:
            torch.cuda.synchronize()

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        tensors = [t for t in tree_leaves((arguments, keywords)) if isinstance(t, torch.Tensor)]
        on_host = [t for t in tensors if t.device.type == "cpu"]
        is_copy, on_device = function in _COPIES, len(on_host) < len(tensors)
        if (
            on_device
            and not is_copy
            and any(t.ndim for t in on_host)
            and "rnn" not in str(function)
        ):
            raise RuntimeError(f"{function} mixes devices.")
        result = self._run(function, arguments, keywords or {}, on_device)
        if is_copy and (source := tensors[-1]).device != result.device:
            is_upload = source.device.type == "cpu"
            self._counts.update(
                {"uploads": 1, "bytes": source.nbytes} if is_upload else ["downloads"]
            )
        elif on_device and _needs_values(function, arguments):
            self._counts["waits"] += 1
        return result

    def _run(self, function, arguments, keywords, on_device):
        return function(*arguments, **keywords)


class _Remote(torch.Tensor):
    """A tensor that says that it is on another device, and so keeps its values from NumPy."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        layout = values.shape, values.stride(), values.storage_offset()
        tensor = torch.Tensor._make_wrapper_subclass(
            cls, *layout, dtype=values.dtype, device="meta"
        )
        tensor.hidden = values
        return tensor

    def __repr__(self):
        return f"_Remote({self.hidden})"

    @classmethod
    def __torch_dispatch__(cls, function, types, arguments=(), keywords=None):
        return _simulate(function, arguments, keywords or {}, True)


def _simulate(function, arguments, keywords, on_device):
    target = arguments[0].device if function is aten.copy_.default else keywords.get("device")
    is_remote = target.type == "meta" if target else on_device
    own, named = tree_map_only(_Remote, lambda t: t.hidden, (arguments, keywords))
    result = function(*own, **named | ({"device": "cpu"} if keywords.get("device") else {}))
    if not is_remote:
        return result
    result = tree_map_only(torch.Tensor, _Remote, result)
    if torch.Tag.inplace_view in function.tags:
        return return_and_correct_aliasing(function, arguments, keywords, result)
    return arguments[0] if function._schema.is_mutable and isinstance(result, _Remote) else result


class SimulatedGPU(WatchedGPU):
    """The device "meta", whose operations the CPU carries out."""

    name = "meta"

    def _run(self, function, arguments, keywords, on_device):
        return _simulate(function, arguments, keywords, on_device)
