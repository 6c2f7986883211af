"""A trained model as a folder of safetensors and JSON, with all that it needs to score raw rows."""

import json
import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa
import safetensors.torch
from pydantic import Field, TypeAdapter

from scaleda.data.batch import Featuriser
from scaleda.data.blocks import Extent
from scaleda.data.cells import restore
from scaleda.data.columns import Columns
from scaleda.data.publishing import Manifest, Output
from scaleda.data.splits import Part
from scaleda.data.storage import Location
from scaleda.data.survey import Shape
from scaleda.data.vocabulary import Vocabulary
from scaleda.errors import ScaledaError
from scaleda.models import model_class
from scaleda.models.embedders import Embedder
from scaleda.models.protocol import TopicModel
from scaleda.records import Record, fingerprint
from scaleda.scoring.calibration import Calibration


class Example(Record):
    id: str
    text: str | None = None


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


_EMBEDDER = "embedder/"
_TOPICS = TypeAdapter(tuple[Topic, ...])


class ModelManifest(Manifest):
    FORMAT = "scaleda model"

    model: str
    scaleda: str  # the version that trained it
    settings: dict[str, Any]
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
    checksums: dict[str, Extent] = Field({})


@dataclass(frozen=True)
class SavedModel:
    manifest: ModelManifest
    network: TopicModel
    vocabulary: Vocabulary | None
    embedder: Embedder | None = None
    topics: tuple[Topic, ...] = ()

    @cached_property
    def classes(self) -> pa.Array:
        """In the type that the labels came in."""
        shape = self.manifest.shape
        return restore(pa.array(shape.classes, pa.string()), shape.label_type)

    @cached_property
    def topic_ids(self) -> pa.Array:
        return pa.array(self.network.topics, pa.string())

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
        )


def _checksums(files: dict[str, bytes]) -> dict[str, Extent]:
    return {name: Extent.of(pa.py_buffer(content)) for name, content in files.items()}
