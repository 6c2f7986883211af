"""A trained model as a folder of safetensors and JSON, with all that it needs to score raw rows."""

import json
import os
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pyarrow as pa
import safetensors.numpy
import safetensors.torch
from pydantic import Field, TypeAdapter

from scaleda.data.blocks import Extent
from scaleda.data.cells import restore
from scaleda.data.columns import Columns
from scaleda.data.featuriser import Featuriser
from scaleda.data.publishing import Manifest, Output
from scaleda.data.ragged import Array
from scaleda.data.splits import Part
from scaleda.data.storage import Location
from scaleda.data.survey import Shape
from scaleda.data.vocabulary import Vocabulary, VocabularySettings, stop_words
from scaleda.errors import ScaledaError
from scaleda.models import model_class
from scaleda.models.embedders import Embedder
from scaleda.models.protocol import TopicModel
from scaleda.records import Record, fingerprint
from scaleda.scoring.calibration import Calibration


class Example(Record):
    id: str
    text: str | None = None
    thumbnail: str | None = None  # a JPEG, in base 64


class LabelShare(Record):
    label: str
    share: float


class Topic(Record):
    topic: str  # as in the scores
    name: str
    size: float  # its share of the training items
    words: tuple[str, ...] = ()
    typical: tuple[Example, ...] = ()
    labels: tuple[LabelShare, ...] = ()  # the commonest of its groups, unless it is a label
    mean_label: float | None = None  # of its groups, if labels are numbers
    is_dead: bool = False
    duplicate_of: str | None = None
    lineage: str = ""  # the training that discovered it; empty if the user named it
    is_renamed: bool = False

    @property
    def key(self) -> str:
        """The same in two models only if one's topic continues the other's."""
        return f"{self.lineage}/{self.topic}"

    def public(self) -> dict[str, Any]:
        hidden: Any = {"lineage": True, "is_renamed": True, "typical": {"__all__": {"thumbnail"}}}
        return self.model_dump(mode="json", exclude=hidden)


class Change(Record):
    """What a retraining did to a topic. A new one had no size, and a retired one has none."""

    topic: str
    name: str
    size_before: float | None = None
    size: float | None = None
    similarity: float | None = None  # of a discovered topic to what it was

    @property
    def fate(self) -> str:
        return "new" if self.size_before is None else "retired" if self.size is None else "kept"


_EMBEDDER, _CENTRES = "embedder/", "centres.safetensors"
_TOPICS = TypeAdapter(tuple[Topic, ...])


class ModelManifest(Manifest):
    FORMAT = "scaleda model"

    model: str
    scaleda: str  # the version that trained it
    settings: dict[str, Any]
    asked: dict[str, Any]  # those of them that the user chose
    columns: Columns
    types: dict[str, str]  # in which the training ids came
    shape: Shape
    tokeniser: int
    dataset: str  # its fingerprint
    dataset_content: str
    trained_on: Part
    best_epoch: int
    history: tuple[dict[str, float], ...]
    calibration: Calibration
    next_topic: int  # the number of the next topic to be discovered in a retraining
    parent: str | None = None  # the model that it was retrained from
    changes: tuple[Change, ...] = ()
    checksums: dict[str, Extent] = Field({})

    @property
    def notable_changes(self) -> list[Change]:
        """Every new or retired topic, and the few kept ones whose size changed most."""
        kept = [change for change in self.changes if change.fate == "kept"]
        kept.sort(key=lambda change: -abs((change.size or 0) - (change.size_before or 0)))
        return [change for change in self.changes if change.fate != "kept"] + kept[:5]


@dataclass(frozen=True)
class SavedModel:
    manifest: ModelManifest
    network: TopicModel
    vocabulary: Vocabulary | None
    embedder: Embedder | None = None
    topics: tuple[Topic, ...] = ()
    centres: Array | None = None  # (K, D) each topic's mean vector, if items are vectors

    def renamed(self, names: dict[str, str]) -> "SavedModel":
        """`names` are by `Topic.key`."""
        topics = (
            t.model_copy(update={"name": names[t.key], "is_renamed": True}) if t.key in names else t
            for t in self.topics
        )
        return replace(self, topics=tuple(topics))

    @cached_property
    def classes(self) -> pa.Array:
        """In the type that the labels came in."""
        shape = self.manifest.shape
        return restore(pa.array(shape.classes, pa.string()), shape.label_type)

    @cached_property
    def topic_ids(self) -> pa.Array:
        return pa.array([topic.topic for topic in self.topics], pa.string())

    @property
    def reads_documents(self) -> bool:
        return self.manifest.shape.kind == "document"

    @property
    def uncalibrated(self) -> tuple[str, ...]:
        """The tables of scores whose confidence is only the model's own probability."""
        curves = self.manifest.calibration
        groups = not curves.groups and self.manifest.shape.task != "regression"
        items = not curves.items and not self.reads_documents
        return ("groups",) * groups + ("items",) * items

    @cached_property
    def stop_words(self) -> pa.Array:
        settings = VocabularySettings(stop_words=self.manifest.settings["stop_words"])
        return pa.array(stop_words(settings), pa.string())

    @property
    def max_words(self) -> int:
        return self.network.max_words(self.network.settings)

    @property
    def raw_vector_length(self) -> int:
        """Of the input's own vectors; 0 if it has none."""
        return 0 if self.embedder else self.manifest.shape.vector_length

    @cached_property
    def featuriser(self) -> Featuriser:
        return Featuriser(self.vocabulary, self.manifest.shape)

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(
            self.manifest.settings, self.manifest.checksums or _checksums(self._files())
        )

    def _files(self) -> dict[str, bytes]:
        weights = {
            name: value.cpu().contiguous() for name, value in self.network.state_dict().items()
        }
        files = {
            "weights.safetensors": safetensors.torch.save(weights),
            "topics.json": _TOPICS.dump_json(self.topics, indent=1),
        }
        if self.centres is not None:
            files[_CENTRES] = safetensors.numpy.save({"centres": self.centres})
        if self.vocabulary:
            files["vocabulary.json"] = json.dumps(
                self.vocabulary.to_json(), ensure_ascii=False
            ).encode()
        if self.embedder:
            files |= {_EMBEDDER + name: content for name, content in self.embedder.files.items()}
        return files

    def save(self, output: Output) -> None:
        files = self._files()
        for name, content in files.items():
            output.file(name).write(content)
        output.publish(self.manifest.model_copy(update={"checksums": _checksums(files)}))

    @classmethod
    def load(cls, folder: Location, trust_code: bool = False) -> "SavedModel":
        manifest = ModelManifest.read(folder)
        code = manifest.settings.get("encoder")
        if code and not (trust_code or os.environ.get("SCALEDA_TRUST_CODE") == "1"):
            raise ScaledaError(
                f"This model has its own encoder, so loading it imports and runs {code}. If you "
                "trust that, pass --trust-code or trust_code=True, or set SCALEDA_TRUST_CODE=1."
            )
        if any(".." in name.split("/") for name in manifest.checksums):
            raise ScaledaError(f"The manifest of {folder} names files outside that folder.")
        files = {
            name: bytes(extent.read(folder / name)) for name, extent in manifest.checksums.items()
        }
        kind = model_class(manifest.model)
        own = {
            key: value
            for key, value in manifest.settings.items()
            if key in kind.Settings.model_fields
        }
        network = kind(kind.Settings(**own), manifest.shape)
        network.load_state_dict(safetensors.torch.load(files["weights.safetensors"]))
        vocabulary = None
        if "vocabulary.json" in files:
            vocabulary = Vocabulary.from_json(json.loads(files["vocabulary.json"]))
        pretrained = {
            n.removeprefix(_EMBEDDER): c for n, c in files.items() if n.startswith(_EMBEDDER)
        }
        embedder = (
            Embedder("images" if manifest.columns.image else "sentences", pretrained)
            if pretrained
            else None
        )
        return cls(
            manifest,
            network.eval(),
            vocabulary,
            embedder,
            _TOPICS.validate_json(files["topics.json"]),
            safetensors.numpy.load(files[_CENTRES])["centres"] if _CENTRES in files else None,
        )


def _checksums(files: dict[str, bytes]) -> dict[str, Extent]:
    return {name: Extent.of(pa.py_buffer(content)) for name, content in files.items()}
