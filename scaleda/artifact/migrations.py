"""Reading the weights that earlier format versions of models and checkpoints stored."""

import re
from typing import Any, TypeVar

_Tensor = TypeVar("_Tensor", bound=Any)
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
