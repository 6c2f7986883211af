"""The settings of the encoders, and of the network that follows them."""

import importlib
from typing import Any, Literal

from pydantic import Field, JsonValue, PositiveInt, field_validator

from scaleda.records import SettingsRecord


class NetworkSettings(SettingsRecord):
    """The network between an item's features and its logits."""

    hidden: tuple[PositiveInt, ...] = ()
    """The widths of the hidden layers, such as `[256,128]`."""
    dropout: float = Field(0.0, ge=0, lt=1)
    """The dropout rate before each layer."""
    encoder: str | None = None
    """Your own `torch.nn.Module` in place of these layers, as `module:Class`."""
    encoder_arguments: dict[str, JsonValue] = Field({})
    """Keyword arguments for the constructor of your own module."""

    @field_validator("encoder", mode="before")
    @classmethod
    def _as_path(cls, encoder: Any) -> Any:
        return (
            f"{encoder.__module__}:{encoder.__qualname__}" if isinstance(encoder, type) else encoder
        )


class VectorSettings(SettingsRecord):
    """How much vectors and embeddings count."""

    vector_weight: float | None = Field(None, ge=0)
    """The length that each vector or embedding is scaled to, which weighs it against the words."""


class WordSettings(SettingsRecord):
    """How logistic LDA weighs and embeds words."""

    weighting: Literal["counts", "log-counts", "tfidf"] = "tfidf"
    """How much a word counts in its text: `tfidf`, `log-counts` or `counts`."""
    word_dropout: float = Field(0.0, ge=0, lt=1)
    """The share of words or terms that is left out at random in training."""
    word_dimensions: int = Field(0, ge=0)
    """The length of each word's vector. With 0 there are none."""


class NgramSettings(WordSettings):
    """Whether logistic LDA reads n-grams, and how it weighs them."""

    ngrams: bool = False
    """Whether to read word pairs, character n-grams and punctuation too. It needs labels."""
    label_focus: float = Field(0.0, ge=0, le=1)
    """How much more an n-gram counts if it tells the labels apart. With 0, only IDF weighs it."""
    focus_smoothing: float = Field(1.0, gt=0)
    """For `label_focus`, each n-gram also counts as standing in so many rows of all labels."""


def import_class(path: str) -> Any:
    """The class or function that `module:Name` or `module.Name` names."""
    module, _, name = path.rpartition(":" if ":" in path else ".")
    return getattr(importlib.import_module(module), name)


class FeatureSettings(SettingsRecord):
    """The settings of the encoder of categories and numbers."""

    feature_weight: float = Field(6.0, gt=0)
    """The factor of the columns of `--feature`, with which they are learned faster."""
