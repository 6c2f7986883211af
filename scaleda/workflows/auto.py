"""Which models `scaleda train auto` lets compete, and which of their candidates."""

from typing import Any

from scaleda.dataset.stats import DatasetStats
from scaleda.errors import ScaledaError
from scaleda.models import AUTO, model_class
from scaleda.workflows.settings import Settings

_TAM_LABELS, _TAM_WORDS = 1000, 3_000_000


def allowed_models(name: str, given: dict[str, Any]) -> list[str]:
    """The models that a name stands for, as far as they have all the `given` settings."""
    if name != AUTO:
        Settings.parse(model_class(name), given)
        return [name]
    allowed, errors = [], []
    for model in ("logistic-lda", "tam"):
        try:
            allowed += allowed_models(model, given)
        except ScaledaError as error:
            errors.append(error)
    if not allowed:
        raise errors[0]
    return allowed


def competing_models(allowed: list[str], stats: DatasetStats, given: dict[str, Any]) -> list[str]:
    """Those of the `allowed` models that are worth their training time on this data.

    TAM takes about twenty times as long as logistic LDA. It can be ahead only for tags and numbers,
    on texts that are long and many enough for its GRU, and it alone finds topics beside them.
    """
    if len(allowed) == 1:
        return allowed
    if stats.task not in ("multilabel", "regression") or stats.vector_length:
        return allowed[:1]
    if "topics" in given:
        return allowed[1:]
    is_affordable = stats.resized(1, 0).words <= _TAM_WORDS
    is_promising = stats.has_long_texts and stats.labelled_groups >= _TAM_LABELS
    return allowed if is_promising and is_affordable else allowed[:1]
