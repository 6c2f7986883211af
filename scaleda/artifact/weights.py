"""A trained model's weights, and the two things that they make: a scorer and a trainable model."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import safetensors.numpy

from scaleda.artifact.manifest import ModelManifest
from scaleda.artifact.migrations import fold_settings, migrate_tensors
from scaleda.dataset.stats import DatasetStats
from scaleda.models import build_model, build_scorer
from scaleda.models.scorer import Scorer

if TYPE_CHECKING:
    from scaleda.models.base import TopicModel


@dataclass(frozen=True)
class Weights:
    """The tensors of one model. PyTorch is imported only where it is needed."""

    model: str
    settings: dict[str, Any]
    stats: DatasetStats
    tensors: dict[str, Any]  # NumPy's, but PyTorch's if the user's encoder may need its types

    @classmethod
    def of(cls, manifest: ModelManifest, module: "TopicModel") -> Self:
        """The weights of a module that will not be trained further."""
        from scaleda.ops.torch.transfer import separate_tensors

        tensors: dict[str, Any] = separate_tensors(module.state_dict())
        if not manifest.settings.get("encoder"):
            tensors = {name: tensor.numpy() for name, tensor in tensors.items()}
        return cls(manifest.model, manifest.settings, manifest.stats, tensors)

    @classmethod
    def from_bytes(cls, manifest: ModelManifest, content: bytes) -> Self:
        """Read a safetensors file of any format version."""
        tensors = migrate_tensors(_format(manifest.settings).load(content), manifest.format_version)
        if manifest.format_version < 3:
            tensors = fold_settings(tensors, manifest.settings)
        return cls(manifest.model, manifest.settings, manifest.stats, tensors)

    def to_bytes(self) -> bytes:
        """The content of the safetensors file."""
        return bytes(_format(self.settings).save(self.tensors))

    def __reduce__(self) -> tuple[Any, ...]:
        return Weights, (self.model, self.settings, self.stats, self.tensors)

    @cached_property
    def scorer(self) -> Scorer:
        """The model that answers, which starts on the CPU."""
        scorer = build_scorer(self.model, self.settings, self.stats)
        scorer.load_state_dict(self.tensors)
        scorer.shrink()
        scorer.move_to("cpu")
        return scorer

    @cached_property
    def module(self) -> "TopicModel":
        """The model in the form that it was trained in, from which another may inherit."""
        module = build_model(self.model, self.settings, self.stats)
        module.load_state_dict(self.tensors)
        return module


def _format(settings: dict[str, Any]) -> Any:
    if not settings.get("encoder"):
        return safetensors.numpy
    from safetensors import torch

    return torch
