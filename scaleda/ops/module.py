"""A tree of named weights, like `torch.nn.Module`, whose arrays may belong to either back end."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from scaleda.arrays.dense import UNKNOWN, Array
from scaleda.ops.base import Ops, Values
from scaleda.ops.cpu import CPU


class Module:
    """Its array attributes are its weights, which start as NumPy's and follow it to a back end.

    They are saved under their names, unless those start with an underscore. An attribute may also
    be a module, a `torch.nn.Module`, or a list or dict of either. A `cached_property` may keep
    what follows from the weights, since it is forgotten whenever those may have changed.
    """

    PARAMETERS: tuple[str, ...] = ()  # the weights that get a gradient
    ON_HOST: ClassVar[tuple[str, ...]] = ()  # those that stay NumPy's, to prepare batches with

    ops: Ops = CPU
    training = False

    def children(self) -> Iterator[tuple[str, Any]]:
        """The modules that this one holds, with their names."""
        for name, value in list(vars(self).items()):
            held = dict(enumerate(value)) if isinstance(value, list) else value
            named = held.items() if isinstance(held, dict) else [(None, value)]
            for key, child in named:
                if hasattr(child, "state_dict"):
                    yield name if key is None else f"{name}.{key}", child

    def modules(self) -> Iterator[Any]:
        """This module and all below it, each before its children."""
        yield self
        for _, child in self.children():
            yield from child.modules()

    def parameters(self) -> Iterator[Values]:
        """The weights that get a gradient, in a fixed order."""
        yield from (v for name in self.PARAMETERS if (v := getattr(self, name)) is not None)
        for _, child in self.children():
            yield from child.parameters()

    @cached_property
    def needs_torch(self) -> bool:
        """Whether any part of it is a `torch.nn.Module`."""
        return not all(isinstance(each, Module) for each in self.modules())

    def state_dict(self) -> dict[str, Values]:
        """The saved weights of the whole tree, by their dotted names. They are not copied."""
        state = {name: getattr(self, name) for name in self._weights() if name[0] != "_"}
        for prefix, child in self.children():
            state |= {f"{prefix}.{name}": value for name, value in child.state_dict().items()}
        return state

    def load_state_dict(self, state: Mapping[str, Values]) -> None:
        """Take saved weights. A tensor is overwritten, but a NumPy array is replaced."""
        self._forget()
        for name in (name for name in self._weights() if name[0] != "_"):
            own, given = getattr(self, name), state[name]
            if own.shape != given.shape:
                raise ValueError(f"{name} has the shape {given.shape}, and not {own.shape}.")
            if isinstance(own, np.ndarray):
                setattr(self, name, given if isinstance(given, np.ndarray) else given.cpu().numpy())
            else:
                own.detach().copy_(self.ops.xp.as_tensor(given))
        for prefix, child in self.children():
            start = f"{prefix}."
            part = {n.removeprefix(start): v for n, v in state.items() if n.startswith(start)}
            child.load_state_dict(part if isinstance(child, Module) else as_tensors(part))

    def to(self, ops: Ops) -> Self:
        """Move the weights to a back end, and compute there from now on."""
        self._forget()
        for name in (name for name in self._weights() if name not in self.ON_HOST):
            array = self.ops.download(getattr(self, name))
            setattr(self, name, ops.put(array, name in self.PARAMETERS))
        for _, child in self.children():
            child.to(ops if isinstance(child, Module) else ops.device)
        self.ops = ops
        return self

    def train(self, mode: bool = True) -> Self:
        """Say whether the weights are being trained. A new module's are not."""
        self._forget()
        self.training = mode
        for _, child in self.children():
            child.train(mode)
        return self

    def _weights(self) -> list[str]:
        return [name for name, value in vars(self).items() if hasattr(value, "__dlpack__")]

    def _forget(self) -> None:
        for name in list(vars(self)):
            if isinstance(getattr(type(self), name, None), cached_property):
                delattr(self, name)


class Dense(Module):
    """A linear layer. With no number of `inputs`, it only adds its bias."""

    PARAMETERS: tuple[str, ...] = "weight", "bias"

    def __init__(self, inputs: int | None, outputs: int) -> None:
        self.weight: Values = np.zeros((outputs, inputs), np.float32) if inputs else None
        self.bias: Values = np.zeros(outputs, np.float32)

    def __call__(self, x: Values) -> Values:
        return x + self.bias if self.weight is None else self.ops.dense(x, self.weight, self.bias)


def as_tensors(state: Mapping[str, Values]) -> dict[str, Any]:
    """Weights as tensors without gradients, which share the memory of the given ones."""
    import torch

    return {name: torch.as_tensor(value).detach() for name, value in state.items()}


def copy_weights(new: Values, old: Values, *maps: Array) -> None:
    """Copy an earlier model's weights `old` into `new`, unless their shapes disagree.

    Each of `maps` belongs to one of the first axes. It gives the old position of each new one,
    or `UNKNOWN` for an entry that is new and keeps its value.
    """
    if new.shape[len(maps) :] == old.shape[len(maps) :]:
        kept = [np.flatnonzero(each != UNKNOWN) for each in maps]
        sources = (each[at] for each, at in zip(maps, kept, strict=True))
        new[np.ix_(*kept)] = old[np.ix_(*sources)]
