"""Fetching the pretrained parts that a training's settings name."""

from importlib.util import find_spec
from typing import Any

from scaleda.encoders.pretrained.embedder import Embedder
from scaleda.errors import ScaledaError
from scaleda.inputs.columns import Columns
from scaleda.readers.word_vectors import vector_width
from scaleda.recipes.parent import ParentModel
from scaleda.recipes.settings import PretrainedSettings, Settings
from scaleda.storage.location import Location


def fetch_pretrained(
    settings: Settings, columns: Columns, parent: ParentModel | None
) -> tuple[dict[str, Embedder], dict[str, Any]]:
    """The embedder of each kind of input that has one, and the settings that follow."""
    asked = settings.pretrained
    if parent:
        old = PretrainedSettings(embedder=parent.model.manifest.settings["embedder"])
        if not set(asked.embedders) <= set(old.embedders):
            raise ScaledaError(f"A model from {parent.name} must keep its embedder.")
        names, embedders = old.embedders, parent.model.embedders
    else:
        names, embedders = _fetch(asked, columns)
    if asked.word_vectors and (embedders or not columns.text):
        raise ScaledaError("word_vectors are for texts that have no embedder.")
    if asked.word_vectors and not hasattr(settings.model, "word_dimensions"):
        raise ScaledaError("This model counts words, so it has no use for word_vectors.")
    if asked.word_vectors:
        return {}, {"word_dimensions": vector_width(Location.of(asked.word_vectors))}
    if asked.quantise and "text" not in embedders:
        raise ScaledaError("quantise=true needs a pretrained network of texts, as embedder=NAME.")
    if asked.quantise and not all(map(find_spec, ("onnx", "onnxruntime", "onnxscript"))):
        raise ScaledaError('quantise=true needs ONNX. In the checkout, run: pip install ".[onnx]"')
    if asked.finetune and not embedders:
        raise ScaledaError("finetune=true needs a pretrained network. Name one with embedder=NAME.")
    if asked.quantise and not asked.finetune:  # a fine-tuned network is converted afterwards
        embedders = {kind: each.quantised() for kind, each in embedders.items()}
    return embedders, {"embedder": names if len(names) > 1 else names[0]} if names else {}


def _fetch(
    asked: PretrainedSettings, columns: Columns
) -> tuple[tuple[str, ...], dict[str, Embedder]]:
    """Each name goes to the part of an item whose library can load it."""
    kinds = {name: kind for name, kind in columns.kinds.items() if kind.embedder_backend}
    if len(asked.embedders) > len(kinds):
        nouns = " with ".join(kind.noun for kind in columns.kinds.values())
        most = f"at most {len(kinds)}" if kinds else "no"
        raise ScaledaError(f"The items are {nouns}, so they take {most} embedder.")
    found: dict[str, tuple[str, Embedder]] = {}
    for name in asked.embedders:
        # sentence-transformers would also load a timm network, so texts come last.
        free = sorted(kinds.keys() - found.keys(), key=lambda kind: kind == "text")
        embedder = _first_that_loads(name, free, asked.prompt)
        found[embedder.kind] = name, embedder
    for kind, each in kinds.items():
        if kind not in found and (default := each.default_embedder):
            found[kind] = default, Embedder.fetch(default, kind)
    ordered = [found[kind] for kind in kinds if kind in found]
    return tuple(name for name, _ in ordered), {each.kind: each for _, each in ordered}


def _first_that_loads(name: str, kinds: list[str], prompt: str | None) -> Embedder:
    errors = []
    for kind in kinds:
        try:
            return Embedder.fetch(name, kind, prompt)
        except ScaledaError as error:
            errors.append(str(error))
    raise ScaledaError(" ".join(errors))
