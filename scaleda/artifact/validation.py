"""What a model folder records about its validation and its tuning."""

from typing import Any, Literal

from scaleda.records import Record


class GroupGain(Record):
    """What the groups add to the accuracy on held-out labels of one level."""

    level: Literal["groups", "items"]
    alone: float  # of each item by itself, on its own label or on its group's
    in_groups: float
    uses_order: bool


class ValidationFigures(Record):
    """Figures on labelled groups or items that were held out of training, beside two baselines."""

    level: Literal["groups", "items"]
    method: Literal["validation", "cross-validation"]
    count: int
    model: dict[str, float]  # by metric, as are the baselines
    linear: dict[str, float] | None  # None if there are too many classes to afford it
    linear_share: float = 1.0  # of the model's training labels that the linear baseline had
    constant: dict[str, float]  # of always giving the commonest label, or the mean
    never_predicted: tuple[str, ...] = ()
    group_gain: GroupGain | None = None


class Trial(Record):
    """One candidate of tuning, with its score on each further fold, pooled with those before."""

    model: str
    settings: dict[str, Any]  # those that set it apart
    scores: tuple[float, ...]
    is_chosen: bool


class Imitation(Record):
    """How a distilled model compares with its teacher."""

    teacher: str
    agreement: dict[str, float]  # of groups and of items: the share of equal answers, or R²
    groups: int  # that it was measured on
    is_held_out: bool  # the student had not learned from those
    speed_up: float
