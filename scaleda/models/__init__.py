"""The models, which know nothing of files or engines. A new one is a folder and a line here."""

from scaleda.errors import ScaledaError, suggest
from scaleda.models.base import TopicModel
from scaleda.models.lda.model import LDA
from scaleda.models.logistic_lda.model import LogisticLDA
from scaleda.models.tam.gsm import GSM
from scaleda.models.tam.model import TAM

MODELS: dict[str, type[TopicModel]] = {
    "logistic-lda": LogisticLDA,
    "lda": LDA,
    "tam": TAM,
    "gsm": GSM,
}


def model_class(name: str) -> type[TopicModel]:
    """The class of the model with this name, such as "logistic-lda"."""
    if name not in MODELS:
        raise ScaledaError(f"There is no model {name!r}. {suggest(name, MODELS)}")
    return MODELS[name]
