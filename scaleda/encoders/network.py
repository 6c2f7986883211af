"""The network that maps an item's features to its topic logits."""

from itertools import pairwise
from typing import TYPE_CHECKING, Self

from scaleda.arrays.dense import Array
from scaleda.encoders.settings import NetworkSettings
from scaleda.ops.base import Values
from scaleda.ops.module import Dense, Module, copy_weights

if TYPE_CHECKING:
    from scaleda.encoders.own import OwnNetwork
    from scaleda.ops.torch.noise import Noise


class ItemNetwork(Module):
    """A linear map, a perceptron or the user's own module.

    Topics that must be discovered start from a linear map, so a deeper network then adds to one.
    """

    def __init__(
        self, inputs: int, topics: int, settings: NetworkSettings, discovers: bool
    ) -> None:
        self._settings, self._inputs = settings, inputs
        is_deep = bool(settings.encoder or settings.hidden)
        self.linear = Dense(inputs, topics) if discovers or not is_deep else None
        self.own = _own_network(settings, inputs, topics) if settings.encoder else None
        widths = (inputs, *settings.hidden, topics) if is_deep and not settings.encoder else ()
        self.layers = [Dense(*pair) for pair in pairwise(widths)]

    def __call__(self, features: Values, keys: Values, noise: "Noise | None") -> Values:
        """(N, K) logits. Training passes its `noise`, in which each row has one of the `keys`."""

        def activate(x: Values, depth: int) -> Values:
            if noise:
                return noise.dropout(x, keys, self._settings.dropout, depth, relu=depth > 0)
            return x.clip(0) if depth else x

        x = features = activate(features, 0)
        for depth, layer in enumerate(self.layers):
            x = layer(activate(x, depth) if depth else x)
        if self.own:
            x = self.own(features, noise)
        if self.linear:
            x = x + self.linear(features) if self.own or self.layers else self.linear(features)
        return x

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
            self.own.inherit(old.own, topics)


def _copy_layer(new: Dense, old: Dense, *maps: Array) -> None:
    for weight, earlier in zip(new.parameters(), old.parameters(), strict=True):
        copy_weights(weight, earlier, *maps)


def _own_network(settings: NetworkSettings, inputs: int, topics: int) -> "OwnNetwork":
    from scaleda.encoders.own import OwnNetwork  # which brings PyTorch

    return OwnNetwork(settings, inputs, topics)
