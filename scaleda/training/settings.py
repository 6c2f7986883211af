"""The settings of the loop, and of tuning."""

from typing import Literal

from pydantic import Field

from scaleda.records import SettingsRecord


class TrainingSettings(SettingsRecord):
    """The settings of the training loop, which every model shares."""

    seed: int = Field(0, ge=0, lt=2**32)
    """The seed of all randomness."""
    epochs: int = Field(10, ge=1)
    """The most passes over the data."""
    batch_items: int = Field(1024, ge=1)
    """The items in one step over all workers, or words of documents. Many workers need more."""
    learning_rate: float = Field(0.003, ge=0)
    """AdamW's learning rate, which falls to 0 over `epochs`."""
    word_learning_rate: float = Field(0.05, ge=0)
    """The learning rate of word vectors and word logits, which use Adagrad."""
    word_epsilon: float = Field(1e-8, gt=0)
    """Added to Adagrad's divisor. A larger value keeps rare words from learning fastest."""
    weight_decay: float = Field(0.0, ge=0)
    """AdamW's weight decay."""
    max_gradient_norm: float | None = Field(None, gt=0)
    """Clips the gradient of the dense weights to this norm."""
    validation: float = Field(0.1, ge=0, le=0.5)
    """The share of groups that chooses the best epoch and calibrates confidence."""
    patience: int = Field(3, ge=1)
    """Training stops after this many epochs in a row that were worse than the best."""
    tolerance: float = Field(0.0, ge=0)
    """An epoch counts as worse only if its validation score is lower by more than this."""
    refit: bool = True
    """Whether to train once more, with the validation groups too, for the best epochs."""
    holdout: bool = False
    """Whether to leave 5% of the groups untouched for evaluation. `--register` turns it on."""
    checkpoint_seconds: float = Field(60, ge=0)
    """The time between checkpoints, besides the one after each epoch."""


class TuningSettings(SettingsRecord):
    """How the settings that you leave open are chosen, if there are labels."""

    tune: bool = True
    """Whether to compare a few candidates. If not, or with `validation=0`, the first is used."""
    folds: int = Field(5, ge=0, le=20)
    """The number of folds of cross-validation. Below 2 there is none, and so no tuning."""
    metric: Literal["default", "macro_f1"] = "default"
    """What tuning and tag thresholds aim at. `default` is accuracy, micro-F1 or R²."""
