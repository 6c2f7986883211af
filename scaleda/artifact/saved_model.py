"""A trained model as a folder of safetensors and JSON, with all that it needs to score raw rows.

    manifest.json         settings, columns, classes, figures, calibration and checksums
    weights.safetensors   the network
    vocabulary.json       the words; ngrams.safetensors has the hashes of any n-grams and pairs
    topics.json           what `scaleda topics` shows; centres.safetensors has any mean vectors
    seen.safetensors      MinHash signatures of the labelled training rows
    novelty.safetensors   each topic's typical words and mean vector
    edits.json            merges, splits and drops, in the order in which they apply
    sample.*              rows to split by, only with `typical_items`
    embedder/             any pretrained network; embedders/KIND/ if items have several parts

Only `names.json` and `descriptions.json`, which `workflows/models.py` adds, may change afterwards.
"""

import json
import os
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import safetensors.numpy
from pydantic import TypeAdapter

from scaleda.arrays.dense import Array
from scaleda.artifact.manifest import ModelManifest
from scaleda.artifact.migrations import migrate_tensors
from scaleda.artifact.row_sample import RowSample
from scaleda.artifact.seen_rows import SeenRows
from scaleda.artifact.topic import Description, Topic
from scaleda.artifact.topic_names import find_topic
from scaleda.artifact.weights import Weights
from scaleda.batching.featuriser import Featuriser
from scaleda.encoders.pretrained.embedder import Embedder
from scaleda.errors import ScaledaError
from scaleda.inputs.cells import restore_type
from scaleda.models.edited.edits import Edit
from scaleda.models.edited.model import EditedModel
from scaleda.models.logistic_lda.layered import with_layer
from scaleda.models.novelty import Novelty
from scaleda.models.scorer import Scorer
from scaleda.records import fingerprint
from scaleda.storage.blocks import ByteRange
from scaleda.storage.location import Location
from scaleda.storage.output import OutputFolder
from scaleda.tasks.base import Task
from scaleda.text import tokeniser
from scaleda.text.ngrams import Ngrams
from scaleda.text.vocabulary import Vocabulary, VocabularySettings, stop_words

_CENTRES, _EDITS_FILE = "centres.safetensors", "edits.json"
_WEIGHTS, _VOCABULARY = "weights.safetensors", "vocabulary.json"
_NGRAMS, _SEEN, _NOVELTY = "ngrams.safetensors", "seen.safetensors", "novelty.safetensors"
_TOPICS, _EDITS = TypeAdapter(tuple[Topic, ...]), TypeAdapter(tuple[Edit, ...])


@dataclass(frozen=True)
class SavedModel:
    """A trained network with all that it needs to score raw rows and to describe its topics."""

    manifest: ModelManifest
    weights: Weights
    vocabulary: Vocabulary | None
    embedders: dict[str, Embedder] = field(default_factory=dict)  # by kind of input
    topics: tuple[Topic, ...] = ()
    centres: Array | None = None  # (K, D) each topic's mean vector, if items are vectors
    seen: SeenRows | None = None  # if it has learned from labels
    sample: RowSample | None = None  # of the rows of the discovered topics
    novelty: Novelty | None = None  # models of format 1 have none
    edits: tuple[Edit, ...] = ()  # of the topics, since training

    def changed(self, **values: Any) -> "SavedModel":
        """A copy with other `values`, which counts as another model when it is saved."""
        model = replace(self, **values)
        return replace(model, manifest=model.manifest.model_copy(update={"checksums": {}}))

    def with_facts(self, **fields: Any) -> "SavedModel":
        """A copy whose manifest has these `fields`."""
        return replace(self, manifest=self.manifest.model_copy(update=fields))

    def position(self, topic: str) -> int:
        """The position of the topic with this id or name. An unknown one is refused."""
        return find_topic(topic, [t.topic for t in self.topics], [t.name for t in self.topics])

    def described(self, descriptions: dict[str, Description]) -> "SavedModel":
        """A copy with a language model's `descriptions`, which are listed by `Topic.subject`."""
        topics = (
            t.described(descriptions[t.subject]) if t.subject in descriptions else t
            for t in self.topics
        )
        return replace(self, topics=tuple(topics)) if descriptions else self

    def renamed(self, names: dict[str, str]) -> "SavedModel":
        """A copy whose topics have the user's `names`, which are listed by `Topic.key`."""
        topics = (
            t.model_copy(update={"name": names[t.key], "is_renamed": True}) if t.key in names else t
            for t in self.topics
        )
        return replace(self, topics=tuple(topics))

    @cached_property
    def scorer(self) -> Scorer:
        """The object that answers for batches, with any edits of the topics."""
        trained = with_layer(self.weights.scorer, self.manifest.group_layer)
        ids = (topic.topic for topic in self.topics)
        return EditedModel(trained, self.edits, ids) if self.edits else trained

    def __getstate__(self) -> dict[str, Any]:
        """Without what is cached, which a worker makes for itself."""
        model = self._without_private_rows()
        return {each.name: getattr(model, each.name) for each in fields(self)}

    @property
    def holds_rows(self) -> bool:
        """Whether it takes some of the user's rows along when it is saved."""
        has_rows = self.sample or any(topic.typical for topic in self.topics)
        return bool(has_rows and self.manifest.settings["typical_items"])

    def _without_private_rows(self) -> "SavedModel":
        """Examples leave this process only if the setting `typical_items` asks for that."""
        if self.holds_rows:
            return self
        topics = tuple(topic.model_copy(update={"typical": ()}) for topic in self.topics)
        return replace(self, topics=topics, sample=None)

    @property
    def task(self) -> Task:
        """The kind of label that the model predicts."""
        return self.scorer.task

    @cached_property
    def classes(self) -> pa.Array:
        """The classes or tags, in the type that the training labels had."""
        stats = self.manifest.stats
        return restore_type(pa.array(stats.classes, pa.string()), stats.label_type)

    @cached_property
    def topic_ids(self) -> pa.Array:
        """Each topic's id, as the scores show it."""
        return pa.array([topic.topic for topic in self.topics], pa.string())

    @cached_property
    def parents(self) -> pa.Array | None:
        """Each topic's broader topic, or else its own id; None if no topic has a broader one."""
        if not any(topic.parent for topic in self.topics):
            return None
        return pa.array([topic.parent or topic.topic for topic in self.topics], pa.string())

    @property
    def reads_documents(self) -> bool:
        """Whether each input row is a whole group, whose items are its words."""
        return self.manifest.stats.words_are_items

    @property
    def explains_items(self) -> bool:
        """Whether `--explain` can tell what an item owes to its words and to its group."""
        return self.scorer.LABELS_ARE_TOPICS and not self.manifest.stats.rows_are_groups

    @cached_property
    def explains_groups(self) -> bool:
        """Whether it can tell the words that weighed most in a group's answer."""
        with suppress(ScaledaError):
            return bool(self.scorer.attend(self.featuriser.collate([], np.zeros(0, np.int64))))
        return False

    @property
    def uncalibrated(self) -> tuple[str, ...]:
        """The tables of scores whose confidence is blank, or only the model's own probability."""
        curves = self.manifest.calibration
        groups = not curves.groups and self.task.HAS_CONFIDENCE
        items = not curves.items and not self.reads_documents
        return ("groups",) * groups + ("items",) * items

    @cached_property
    def stop_words(self) -> pa.Array:
        """The words that are no evidence on their own."""
        settings = VocabularySettings.among(self.manifest.settings)
        return pa.array(stop_words(settings), pa.string())

    @property
    def max_words(self) -> int:
        """How many words of a group the model reads; 0 if it reads them all."""
        return self.weights.scorer.max_words

    @cached_property
    def raw_vector_length(self) -> int:
        """The length that the input's own vectors must have; 0 if it has none."""
        stats = self.manifest.stats
        if not self.manifest.columns.vector_input:
            return 0
        return stats.vector_length - sum(stats.vector_parts[kind] for kind in self.embedders)

    @cached_property
    def featuriser(self) -> Featuriser:
        """The object that turns stored rows into this model's batches."""
        return Featuriser(self.vocabulary, self.manifest.stats, self.task, len(self.scorer.topics))

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the settings and the files, which changes whenever the answers may."""
        files = self.manifest.checksums or {
            n: ByteRange.of(pa.py_buffer(c)) for n, c in self._files().items()
        }
        calibration = self.manifest.calibration  # which only `scaleda calibrate` changes by itself
        others = [calibration] * bool(calibration.mix) + list(
            filter(None, [self.manifest.group_layer])
        )
        return fingerprint(self.manifest.settings, files, *others)

    def _files(self) -> dict[str, bytes]:
        shared = self._without_private_rows()
        files = {
            _WEIGHTS: self.weights.to_bytes(),
            "topics.json": _TOPICS.dump_json(shared.topics, indent=1),
        }
        if self.edits:
            files[_EDITS_FILE] = _EDITS.dump_json(self.edits)
        if shared.sample:
            files |= shared.sample.to_files()
        if self.centres is not None:
            files[_CENTRES] = safetensors.numpy.save({"centres": self.centres})
        if self.novelty:
            files[_NOVELTY] = safetensors.numpy.save(self.novelty.state_dict())
        if self.seen:
            files[_SEEN] = self.seen.to_bytes()
        if self.vocabulary and (ngrams := self.vocabulary.ngrams):
            files[_NGRAMS] = safetensors.numpy.save(
                {"characters": ngrams.characters, "pairs": ngrams.pairs}
            )
        if self.vocabulary:
            files[_VOCABULARY] = json.dumps(self.vocabulary.to_json(), ensure_ascii=False).encode()
        for kind, embedder in self.embedders.items():
            folder = _embedder_folder(self.manifest, kind)
            files |= {folder + name: content for name, content in embedder.files.items()}
        return files

    def save(self, output: OutputFolder) -> None:
        """Write the model's files to a claimed folder, and publish it."""
        checksums = {}
        for name, content in self._files().items():
            output.file(name).write(content)
            checksums[name] = ByteRange.of(pa.py_buffer(content))
        output.publish(self.manifest.model_copy(update={"checksums": checksums}), checksums)

    def save_to(self, folder: Location, overwrite: bool = False) -> None:
        """Save the model in `folder`, unless that already holds it."""
        with OutputFolder.claim(folder, ModelManifest, self.fingerprint, overwrite) as output:
            if not output.is_published:
                self.save(output)

    @classmethod
    def load(cls, folder: Location, trust_code: bool = False) -> "SavedModel":
        """Open a model folder of any format version, and check each file against its checksum."""
        manifest = ModelManifest.read(folder)
        _check_loadable(manifest, folder, trust_code)
        files = {
            name: where.read_bytes(folder / name) for name, where in manifest.checksums.items()
        }
        model = cls(
            manifest,
            Weights.from_bytes(manifest, files.pop(_WEIGHTS)),
            _read_vocabulary(files, manifest.tokeniser) if _VOCABULARY in files else None,
            _read_embedders(manifest, files),
            _TOPICS.validate_json(files["topics.json"]),
            safetensors.numpy.load(files[_CENTRES])["centres"] if _CENTRES in files else None,
            SeenRows.from_bytes(files[_SEEN]) if _SEEN in files else None,
            RowSample.from_files(files),
            _read_novelty(files[_NOVELTY], manifest.format_version) if _NOVELTY in files else None,
            _EDITS.validate_json(files.get(_EDITS_FILE, b"[]")),
        )
        model.scorer.move_to("cpu")  # an encoder that cannot be built fails now, and not later
        return model


def _read_novelty(content: bytes, version: int) -> Novelty:
    return Novelty(**migrate_tensors(safetensors.numpy.load(content), version))


def _embedder_folder(manifest: ModelManifest, kind: str) -> str:
    return "embedder/" if len(manifest.columns.inputs) == 1 else f"embedders/{kind}/"


def _read_embedders(manifest: ModelManifest, files: dict[str, bytes]) -> dict[str, Embedder]:
    folders = {kind: _embedder_folder(manifest, kind) for kind in manifest.columns.inputs}
    found = {
        kind: {n.removeprefix(folder): c for n, c in files.items() if n.startswith(folder)}
        for kind, folder in folders.items()
    }
    return {kind: Embedder(kind, own) for kind, own in found.items() if own}


def _read_vocabulary(files: dict[str, bytes], version: int) -> Vocabulary:
    vocabulary = Vocabulary.from_json(json.loads(files[_VOCABULARY]), version)
    if _NGRAMS not in files:
        return vocabulary
    return replace(
        vocabulary, ngrams=Ngrams(vocabulary.words, **safetensors.numpy.load(files[_NGRAMS]))
    )


def _check_loadable(manifest: ModelManifest, folder: Location, trust_code: bool) -> None:
    code = manifest.settings.get("encoder")
    if code and not (trust_code or os.environ.get("SCALEDA_TRUST_CODE") == "1"):
        raise ScaledaError(
            f"This model has its own encoder, so loading it imports and runs {code}. If you "
            "trust that, pass --trust-code or trust_code=True, or set SCALEDA_TRUST_CODE=1."
        )
    if any(".." in name.split("/") for name in manifest.checksums):
        raise ScaledaError(f"The manifest of {folder} names files outside that folder.")
    if manifest.columns.text and manifest.tokeniser > tokeniser.VERSION:
        raise ScaledaError(
            f"{folder} needs version {manifest.tokeniser} of the tokeniser, and this scaleda has "
            f"version {tokeniser.VERSION}. Upgrade scaleda."
        )
