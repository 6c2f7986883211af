"""The settings of the topic model, and those that TAM adds."""

from typing import Literal

from pydantic import Field

from scaleda.dataset.stats import TaskName
from scaleda.records import SettingsRecord


class TopicSettings(SettingsRecord):
    """The settings of GSM, which are also those of TAM's topic model."""

    topics: int = Field(50, ge=2, le=10_000)
    """The number of topics. It is lowered if there are under 20 groups for each."""
    topic_words: int = Field(2000, ge=2)
    """How many of the commonest words the topic model reads."""
    topic_dimensions: int = Field(100, ge=1)
    """The length of each topic's vector."""
    topic_hidden: int = Field(256, ge=1)
    """The width of the hidden layer that infers a group's topics."""
    topic_dropout: float = Field(0.1, ge=0, lt=1)
    """The dropout rate after that hidden layer."""
    topic_word_dropout: float = Field(0.3, ge=0, le=0.5)
    """The mean share of words that is hidden from the topic model in training."""
    kl_weight: float = Field(0.3, ge=0)
    """The weight of the KL term in the loss. With 1 the loss is the variational bound."""
    normalisation: Literal["layer", "batch"] = "layer"
    """`layer` for layer norm, or `batch` for the paper's batch norm over all workers."""


class Settings(TopicSettings):
    """The settings of TAM."""

    task: TaskName | None = None
    """`multiclass`, `multilabel` or `regression`, if the labels leave a doubt."""
    balance_classes: bool = False
    """Whether to treat all classes as equally common, which finds more of the rare ones."""
    max_words: int = Field(500, ge=1)
    """How many known words of a group the GRU reads. It ignores the rest."""
    word_dimensions: int = Field(128, ge=1)
    """The length of each word's vector."""
    vector_norm: float = Field(3.0, gt=0)
    """The length that learned word vectors have at the start of training."""
    vector_shrinkage: float = Field(0.0, ge=0)
    """A word that stands in this many rows starts at half of `vector_norm`."""
    gru_size: int = Field(64, ge=1)
    """The number of the GRU's hidden units in each direction."""
    delta: float = Field(0.1, ge=0, lt=1)
    """Subtracted from each topic's share before it weighs the attention."""
    label_weight: float = Field(30.0, gt=0)
    """The weight of the label's loss beside that of the topic model."""
    label_noise: float | None = Field(None, gt=0)
    """For numbers, the standard deviation of the error. Without it, that of the labels."""
    word_dropout: float = Field(0.3, ge=0, lt=1)
    """The share of words that is left out at random in training."""
    vector_dropout: float = Field(0.2, ge=0, lt=1)
    """The dropout rate on word vectors."""
    dropout: float = Field(0.3, ge=0, lt=1)
    """The dropout rate on the document vector, before the output layer."""
