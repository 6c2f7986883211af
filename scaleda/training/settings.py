"""The settings of the loop."""

from pydantic import Field

from scaleda.records import Record


class TrainingSettings(Record):
    seed: int = Field(0, ge=0, lt=2**32, description="Keys all randomness.")
    epochs: int = Field(10, ge=1, description="The most passes over the data.")
    batch_items: int = Field(
        1024, ge=1, description="Items in a step over all workers; for documents, words."
    )
    learning_rate: float = Field(3e-3, ge=0, description="Of AdamW. Falls to 0 over `epochs`.")
    word_learning_rate: float = Field(0.05, ge=0, description="Of word tables, with Adagrad.")
    weight_decay: float = Field(0.0, ge=0, description="Of AdamW.")
    max_gradient_norm: float | None = Field(
        None, gt=0, description="Clips the gradient of the dense weights to this norm."
    )
    validation: float = Field(
        0.1, ge=0, le=0.5, description="The share of groups that chooses the stopping point."
    )
    patience: int = Field(3, ge=1, description="Stop after this many epochs that did not win.")
    tolerance: float = Field(
        0.0, ge=0, description="A later epoch wins unless its score is lower by more than this."
    )
    refit: bool = Field(True, description="Then train again with the validation groups too.")
    holdout: bool = Field(False, description="Keep 5% of the groups untouched, to evaluate on.")
    checkpoint_seconds: float = Field(
        60, ge=0, description="Time between checkpoints, besides the one after each epoch."
    )
