"""The settings of the topic model, and those that TAM adds."""

from typing import Literal

from pydantic import Field

from scaleda.dataset.stats import TaskName
from scaleda.records import Record


class TopicSettings(Record):
    topics: int = Field(50, ge=2, le=10_000, description="K. By default 50; less for few texts.")
    topic_words: int = Field(
        2000, ge=2, description="The topic model's vocabulary: the commonest words."
    )
    topic_dimensions: int = Field(100, ge=1, description="L, the length of a topic's vector.")
    topic_hidden: int = Field(256, ge=1, description="The width of the inference network.")
    topic_dropout: float = Field(0.1, ge=0, lt=1, description="After its hidden layer.")
    topic_word_dropout: float = Field(
        0.3,
        ge=0,
        le=0.5,
        description="The mean share of words hidden from it in training.",
    )
    kl_weight: float = Field(0.3, ge=0, description="Of the KL term; 1 gives the bound itself.")
    normalisation: Literal["layer", "batch"] = Field(
        "layer", description="`layer`, or the paper's `batch` norm, over all workers."
    )


class Settings(TopicSettings):
    task: TaskName | None = Field(
        None, description="`multiclass`, `multilabel` or `regression`, if the labels leave a doubt."
    )
    max_words: int = Field(500, ge=1, description="The GRU reads so many known words of a group.")
    word_dimensions: int = Field(128, ge=1, description="The numbers in a word's vector.")
    vector_norm: float = Field(3.0, gt=0, description="Of learned word vectors, at the start.")
    vector_shrinkage: float = Field(
        0.0, ge=0, description="A word that stands in so many rows starts at half of that norm."
    )
    gru_size: int = Field(64, ge=1, description="Hidden units in each direction.")
    delta: float = Field(0.1, ge=0, lt=1, description="Shifts the topic mix. By default 5 / K.")
    attention_scale: float = Field(1.0, gt=0, description="A factor on the attention's logits.")
    label_weight: float = Field(30.0, gt=0, description="Of the label's likelihood.")
    label_noise: float | None = Field(
        None, gt=0, description="Sigma of a number's likelihood. By default the labels' spread."
    )
    word_dropout: float = Field(0.3, ge=0, lt=1, description="Share of words left out in training.")
    vector_dropout: float = Field(0.2, ge=0, lt=1, description="Of word vectors.")
    dropout: float = Field(0.3, ge=0, lt=1, description="Of the encoded document.")
