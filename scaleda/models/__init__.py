"""The models, which know nothing of files or engines. A new one is a folder and a line here."""

import pkgutil
from typing import TYPE_CHECKING

from scaleda.errors import ScaledaError, suggest

if TYPE_CHECKING:
    from scaleda.models.base import TopicModel

AUTO = "auto"  # stands for the model that does best in validation
MODELS = {  # each is imported only when it is needed, since it brings PyTorch
    "logistic-lda": "scaleda.models.logistic_lda.model:LogisticLDA",
    "lda": "scaleda.models.lda.model:LDA",
    "tam": "scaleda.models.tam.model:TAM",
    "gsm": "scaleda.models.tam.gsm:GSM",
}


def model_class(name: str) -> "type[TopicModel]":
    """The class of the model with this name, such as "logistic-lda"."""
    if name not in MODELS:
        raise ScaledaError(f"There is no model {name!r}. {suggest(name, MODELS)}")
    kind: type[TopicModel] = pkgutil.resolve_name(MODELS[name])
    return kind
