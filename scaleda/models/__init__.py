"""The models, which know nothing of files or engines. A new one is a folder and a line here."""

import pkgutil
from typing import TYPE_CHECKING, Any

from scaleda.dataset.stats import DatasetStats
from scaleda.errors import ScaledaError, suggest

if TYPE_CHECKING:
    from scaleda.models.base import ModelSpec, TopicModel
    from scaleda.models.scorer import Scorer

AUTO = "auto"  # stands for the model that does best in validation
MODELS = {  # each is imported only when it is needed, since it brings PyTorch
    "logistic-lda": "scaleda.models.logistic_lda.model:SPEC",
    "lda": "scaleda.models.lda.model:SPEC",
    "tam": "scaleda.models.tam.model:SPEC",
    "gsm": "scaleda.models.tam.gsm:SPEC",
}
SCORERS = {  # the functions that build those which can score without PyTorch
    "logistic-lda": "scaleda.models.logistic_lda.scorer:build",
    "lda": "scaleda.models.lda.scorer:build",
}


def model_spec(name: str) -> "ModelSpec":
    """The model with this name, such as "logistic-lda"."""
    if name not in MODELS:
        raise ScaledaError(f"There is no model {name!r}. {suggest(name, MODELS)}")
    spec: ModelSpec = pkgutil.resolve_name(MODELS[name])
    return spec


def build_model(name: str, settings: dict[str, Any], stats: DatasetStats) -> "TopicModel":
    """A model that still lacks its weights, given all the settings that it was saved with."""
    spec = model_spec(name)
    return spec.create(spec.Settings.among(settings), stats, seed=0)


def build_scorer(name: str, settings: dict[str, Any], stats: DatasetStats) -> "Scorer":
    """As `build_model`, but only for scoring, so that PyTorch may not be needed."""
    if name not in SCORERS:
        return build_model(name, settings, stats)
    scorer: Scorer = pkgutil.resolve_name(SCORERS[name])(settings, stats)
    return scorer
