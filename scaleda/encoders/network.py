"""The network that maps an item's features to its topic logits."""

from itertools import pairwise
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from scaleda.arrays.dense import Array
from scaleda.encoders.settings import NetworkSettings, import_class
from scaleda.errors import ScaledaError
from scaleda.ops.noise import KeyedNoise
from scaleda.ops.weights import copy_weights, named_tensors


class ItemNetwork(nn.Module):
    """A linear map, a perceptron or the user's own module.

    Topics that must be discovered start from a linear map, so a deeper network then adds to one.
    """

    def __init__(
        self, inputs: int, topics: int, settings: NetworkSettings, discovers: bool
    ) -> None:
        super().__init__()
        self._settings, self._inputs = settings, inputs
        is_deep = bool(settings.encoder or settings.hidden)
        self.linear = nn.Linear(inputs, topics) if discovers or not is_deep else None
        self.own = _build_own(settings, inputs, topics) if settings.encoder else None
        widths = (inputs, *settings.hidden, topics) if is_deep and not settings.encoder else ()
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(widths))

    def forward(self, features: Tensor, noise: KeyedNoise | None) -> Tensor:
        """(N, K) logits. Training passes the `noise` of its dropout."""

        def activate(x: Tensor, depth: int) -> Tensor:
            if noise:
                return noise.dropout(x, self._settings.dropout, depth, relu=depth > 0)
            return x.relu_() if depth else x

        x = features = activate(features, 0)
        for depth, layer in enumerate(self.layers):
            x = layer(activate(x, depth) if depth else x)
        if self.own is not None:
            with torch.random.fork_rng([x.device] if x.is_cuda else [], enabled=noise is not None):
                if noise:
                    torch.manual_seed(noise.seed)
                x = _call_own(self.own.train(noise is not None), features)
        if self.linear is not None:
            x = self.linear(features) if x is features else x + self.linear(features)
        return x.float()

    def inherit(self, old: Self, topics: Array) -> None:
        """Take over each layer of an earlier network that still has the same input and meaning.

        `topics` gives the old position of each topic.
        """
        if self._inputs != old._inputs:
            return
        if self.linear and old.linear:
            _copy_layer(self.linear, old.linear, topics)
        hidden, before = self._settings.hidden, old._settings.hidden
        for depth, pair in enumerate(zip(self.layers[:-1], old.layers[:-1], strict=False), 1):
            if hidden[:depth] == before[:depth]:
                _copy_layer(*pair)
        if self.layers and old.layers and hidden == before:
            _copy_layer(self.layers[-1], old.layers[-1], topics)
        if self.own and old.own and self._settings.encoder == old._settings.encoder:
            # Nothing tells which axes of the user's weights are topics, so any might be.
            has_moved, theirs = (topics != np.arange(len(topics))).any(), named_tensors(old.own)
            for name, weight in named_tensors(self.own).items():
                if name in theirs and not (has_moved and len(topics) in weight.shape):
                    copy_weights(weight, theirs[name])


def _copy_layer(new: nn.Module, old: nn.Module, *maps: Array) -> None:
    for weight, earlier in zip(new.parameters(), old.parameters(), strict=True):
        copy_weights(weight, earlier, *maps)


def _call_own(own: nn.Module, features: Tensor) -> Tensor:
    """Run the user's module. If all of its weights have one type, the features get that type."""
    types = {weight.dtype for weight in own.parameters()}
    logits: Tensor = own(features.to(types.pop()) if len(types) == 1 else features)
    return logits.float()


def _build_own(settings: NetworkSettings, inputs: int, topics: int) -> nn.Module:
    path = str(settings.encoder)
    try:
        own = import_class(path)(inputs, topics, **settings.encoder_arguments)
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise ScaledaError(
            f"Cannot build the encoder {path}: {error}. It must be importable, as module:Class, "
            "and take (inputs, topics, **encoder_arguments)."
        ) from None
    with torch.no_grad():
        shape = (
            tuple(_call_own(own.eval(), torch.zeros(2, inputs)).shape)
            if isinstance(own, nn.Module)
            else None
        )
    if shape != (2, topics):
        raise ScaledaError(
            f"The encoder {path} must be a torch.nn.Module that maps (items, {inputs}) to "
            f"(items, {topics}); for 2 items it gave {shape}."
        )
    return own  # type: ignore[no-any-return]
