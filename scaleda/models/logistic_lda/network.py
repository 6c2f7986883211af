"""From an item's features to its logits."""

import importlib
from itertools import pairwise

import torch
from torch import Tensor, nn

from scaleda.errors import ScaledaError
from scaleda.models.logistic_lda.settings import Settings
from scaleda.ops.noise import KeyedNoise


class Network(nn.Module):
    """A linear map, a perceptron or the user's own module.

    Topics that must be discovered start from a linear map, so a deeper network then adds to one.
    """

    def __init__(self, inputs: int, topics: int, settings: Settings, discovers: bool) -> None:
        super().__init__()
        self._dropout = settings.dropout
        is_deep = bool(settings.encoder or settings.hidden)
        self.linear = nn.Linear(inputs, topics) if discovers or not is_deep else None
        self.own = _build_own(settings, inputs, topics) if settings.encoder else None
        widths = (inputs, *settings.hidden, topics) if is_deep and not settings.encoder else ()
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(widths))

    @property
    def is_linear(self) -> bool:
        return not self.layers and self.own is None

    def forward(self, features: Tensor, noise: KeyedNoise | None) -> Tensor:
        def thinned(x: Tensor, depth: int) -> Tensor:
            if noise:
                return noise.dropout(x, self._dropout, depth, relu=depth > 0)
            return x.relu_() if depth else x

        x = features = thinned(features, 0)
        for depth, layer in enumerate(self.layers):
            x = layer(thinned(x, depth) if depth else x)
        if self.own is not None:
            with torch.random.fork_rng([x.device] if x.is_cuda else [], enabled=noise is not None):
                if noise:
                    torch.manual_seed(noise.seed)
                x = self.own.train(noise is not None)(features)
        if self.linear is not None:
            x = self.linear(features) if x is features else x + self.linear(features)
        return x.float()


def _build_own(settings: Settings, inputs: int, topics: int) -> nn.Module:
    path = str(settings.encoder)
    module, _, name = path.rpartition(":" if ":" in path else ".")
    try:
        own = getattr(importlib.import_module(module), name)(
            inputs, topics, **settings.encoder_arguments
        )
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise ScaledaError(
            f"Cannot build the encoder {path}: {error}. It must be importable, as module:Class, "
            "and take (inputs, topics, **encoder_arguments)."
        ) from None
    with torch.no_grad():
        shape = (
            tuple(own.eval()(torch.zeros(2, inputs)).shape) if isinstance(own, nn.Module) else None
        )
    if shape != (2, topics):
        raise ScaledaError(
            f"The encoder {path} must be a torch.nn.Module that maps (items, {inputs}) to "
            f"(items, {topics}); for 2 items it gave {shape}."
        )
    return own  # type: ignore[no-any-return]
