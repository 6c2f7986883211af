"""The user's own PyTorch module, in place of the network between features and logits."""

from collections.abc import Mapping
from typing import Any, Self, cast

import numpy as np
import torch
from torch import Tensor, nn

from scaleda.arrays.dense import Array
from scaleda.encoders.settings import NetworkSettings, import_class
from scaleda.errors import ScaledaError
from scaleda.ops.module import Module, as_tensors, copy_weights
from scaleda.ops.torch.noise import Noise
from scaleda.ops.torch.tensors import TorchOps


class OwnNetwork(Module):
    """Builds the module that the setting `encoder` names, and checks what it gives."""

    ops: TorchOps

    def __init__(self, settings: NetworkSettings, inputs: int, topics: int) -> None:
        path, shape = str(settings.encoder), None
        try:
            self.module = import_class(path)(inputs, topics, **settings.encoder_arguments)
        except (ImportError, AttributeError, TypeError, ValueError) as error:
            raise ScaledaError(
                f"Cannot build the encoder {path}: {error}. It must be importable, as "
                "module:Class, and take (inputs, topics, **encoder_arguments)."
            ) from None
        if isinstance(self.module, nn.Module):
            with torch.no_grad():
                shape = tuple(self(torch.zeros(2, inputs), None).shape)
        if shape != (2, topics):
            raise ScaledaError(
                f"The encoder {path} must be a torch.nn.Module that maps (items, {inputs}) to "
                f"(items, {topics}); for 2 items it gave {shape}."
            )

    def __call__(self, features: Tensor, noise: Noise | None) -> Tensor:
        """Run the module. If all of its weights have one type, the features get that type."""
        types = {weight.dtype for weight in self.module.parameters()}
        features = features.to(types.pop()) if len(types) == 1 else features
        if not noise:
            return cast(Tensor, self.module.eval()(features)).float()
        devices = [features.device] if features.is_cuda else []
        with torch.random.fork_rng(devices), self.ops.autocast():
            torch.manual_seed(noise.seed)
            return cast(Tensor, self.module.train()(features)).float()

    def state_dict(self) -> dict[str, Any]:
        return dict(self.module.state_dict())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.module.load_state_dict(as_tensors(state))

    def inherit(self, old: Self, topics: Array) -> None:
        """Take over an earlier module's weights, given the old position of each topic.

        Nothing tells which axes of the user's weights are topics, so any might be.
        """
        has_moved, theirs = (topics != np.arange(len(topics))).any(), _tensors(old.module)
        for name, weight in _tensors(self.module).items():
            if name in theirs and not (has_moved and len(topics) in weight.shape):
                copy_weights(weight, theirs[name].to(weight.dtype))


def _tensors(module: nn.Module) -> dict[str, Tensor]:
    return dict([*module.named_parameters(), *module.named_buffers()])
