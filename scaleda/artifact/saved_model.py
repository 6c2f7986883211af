"""A trained model as a folder of safetensors and JSON, with all that it needs to score raw rows."""

import json
import os
from dataclasses import dataclass, replace
from functools import cached_property

import pyarrow as pa
import safetensors.numpy
import safetensors.torch
from pydantic import TypeAdapter

from scaleda.arrays.dense import Array
from scaleda.artifact.manifest import ModelManifest
from scaleda.artifact.topic import Topic
from scaleda.batching.featuriser import Featuriser
from scaleda.encoders.pretrained.embedder import Embedder
from scaleda.errors import ScaledaError
from scaleda.inputs.cells import restore_type
from scaleda.models import model_class
from scaleda.models.base import TopicModel
from scaleda.records import fingerprint
from scaleda.storage.blocks import ByteRange
from scaleda.storage.location import Location
from scaleda.storage.output import OutputFolder
from scaleda.text.vocabulary import Vocabulary, VocabularySettings, stop_words

_EMBEDDER, _CENTRES = "embedder/", "centres.safetensors"
_TOPICS = TypeAdapter(tuple[Topic, ...])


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
        stats = self.manifest.stats
        return restore_type(pa.array(stats.classes, pa.string()), stats.label_type)

    @cached_property
    def topic_ids(self) -> pa.Array:
        return pa.array([topic.topic for topic in self.topics], pa.string())

    @property
    def reads_documents(self) -> bool:
        return self.manifest.stats.kind == "document"

    @property
    def uncalibrated(self) -> tuple[str, ...]:
        """The tables of scores whose confidence is only the model's own probability."""
        curves = self.manifest.calibration
        groups = not curves.groups and self.manifest.stats.task != "regression"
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
        return 0 if self.embedder else self.manifest.stats.vector_length

    @cached_property
    def featuriser(self) -> Featuriser:
        return Featuriser(self.vocabulary, self.manifest.stats)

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

    def save(self, output: OutputFolder) -> None:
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
        network = kind(kind.Settings(**own), manifest.stats)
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


def _checksums(files: dict[str, bytes]) -> dict[str, ByteRange]:
    return {name: ByteRange.of(pa.py_buffer(content)) for name, content in files.items()}
