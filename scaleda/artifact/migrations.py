"""Reading the weights and settings of earlier format versions of models and checkpoints."""

import re
from typing import Any, TypeVar

_Tensor = TypeVar("_Tensor", bound=Any)
_SCALE = "attention_scale"  # of TAM, up to version 2
_RENAMED = {  # by version, the names that it gave its tensors, and those of the next version
    1: {
        r"^(model/|best/|)encoder\.(idf|vectors)\.": r"\1encoder.inputs.words.\2.",
        r"^(model/|best/|)encoder\.(centre|scale)$": r"\1encoder.inputs.vector.\2",
        r"^optimiser/mean\.": "optimiser/exp_avg.",
        r"^optimiser/square\.": "optimiser/exp_avg_sq.",
    },
    2: {r"^((?!.*\.own\.|.*pretrained\.).*)\._extra_state$": r"\1"},  # but not in others' modules
}


def migrate_tensors(tensors: dict[str, _Tensor], version: int) -> dict[str, _Tensor]:
    """The tensors that a file of this format version holds, under today's names."""
    for renamed in (names for since, names in _RENAMED.items() if since >= version):
        for old, new in renamed.items():
            tensors = {re.sub(old, new, name): tensor for name, tensor in tensors.items()}
    if version < 3:  # novelty had no `axes`, which have the shape of its `centres`
        centres = (name for name in tensors if re.fullmatch(r"(.*\bnovelty\.|)centres", name))
        tensors = tensors | {n.removesuffix("centres") + "axes": tensors[n] * 0 for n in centres}
    return tensors


def migrate_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Stored settings without those that no longer exist."""
    return {key: value for key, value in settings.items() if key != _SCALE}


def fold_settings(tensors: dict[str, _Tensor], settings: dict[str, Any]) -> dict[str, _Tensor]:
    """The weights that give a model's old answers without those settings.

    TAM's topic vectors take over the factor on its attention. Their products with the word vectors
    stay the same.
    """
    if (scale := settings.get(_SCALE, 1)) == 1:
        return tensors
    factors = {"decoder.topic_vectors": scale, "decoder.word_vectors": 1 / scale}
    return tensors | {name: tensors[name] * factor for name, factor in factors.items()}
