"""Which topics of several folders of scores are the same, and what they are called.

Scores hold only ids. A discovered id such as `t3` means one topic along a chain of retrainings,
and another in any other model, so the models that scored are asked for their topics' lineage.
"""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from scaleda.arrays.dense import UNKNOWN
from scaleda.artifact.saved_model import SavedModel
from scaleda.artifact.topic import Topic
from scaleda.artifact.topic_names import find_topic
from scaleda.errors import ScaledaError, examples
from scaleda.evaluation.breakdown import NIGHT
from scaleda.inference.manifest import ScoresManifest
from scaleda.inference.scored_rows import ScoredRows
from scaleda.nightly.nights import night_of, scores_in, with_lineages
from scaleda.storage import home
from scaleda.storage.location import Location
from scaleda.workflows.models import open_model

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ScoredTopics:
    """The distinct topics of some parts of scores."""

    ids: list[str]
    names: list[str]
    numbers: list[dict[str, int]]  # for each part, the place in `ids` of each id that it uses
    keys: Sequence[str] = ()  # as `Topic.key`, for scores in folders

    def find(self, topic: str) -> int:
        """The place of the topic with this id or name."""
        return find_topic(topic, self.ids, self.names)

    def numbers_in(self, model: SavedModel) -> list[dict[str, int] | None]:
        """For each part, the model's topic for each of its ids; None if the model lacks any."""
        whole = {
            key: k
            for k, t in enumerate(model.topics)
            for key, share in t.sources.items()
            if share == 1
        }
        known = whole | {topic.key: k for k, topic in enumerate(model.topics)}
        found = [
            {id: known.get(self.keys[place], UNKNOWN) for id, place in own.items()}
            for own in self.numbers
        ]
        return [None if UNKNOWN in own.values() else own for own in found]

    @classmethod
    def same_in_all(cls, names: dict[str, str], parts: int) -> "ScoredTopics":
        """Topics, or labels, whose ids mean the same in every part. `names` are by id."""
        return cls([*names], [*names.values()], [{id: k for k, id in enumerate(names)}] * parts)

    @classmethod
    def of_folders(cls, scores: Sequence[tuple[Location, ScoresManifest]]) -> "ScoredTopics":
        """The topics of nights, which come oldest first.

        If an id has had several meanings, the newest keeps it, and an older one is `ID@VERSION`.
        """
        newest = {m.model_fingerprint: (folder, m) for folder, m in reversed(scores)}
        places, ids, names = dict[str, int](), list[str](), list[str]()
        numbers, keys = {}, []
        for version, (folder, manifest) in newest.items():
            topics = _from_model(folder, manifest) or _from_scores(folder, manifest)
            taken, suffix = set(ids), manifest.model_version or version[:8]
            for topic in (topic for topic in topics if topic.subject not in places):
                places[topic.subject] = len(ids)
                ids.append(f"{topic.topic}@{suffix}" if topic.topic in taken else topic.topic)
                keys.append(topic.key)
                names.append(ids[-1] if topic.name == topic.topic else topic.name)
            numbers[version] = {topic.topic: places[topic.subject] for topic in topics}
        shared = set.intersection(*(set(own.values()) for own in numbers.values()))
        if partial := [id for k, id in enumerate(ids) if k not in shared]:
            log.warning(
                "%d models scored these nights, and not all of them have %s. Such a topic is "
                "counted only on the nights whose model has it.",
                *(len(newest), examples(partial)),
            )
        return cls(
            ids, names, [numbers[manifest.model_fingerprint] for _, manifest in scores], keys
        )


def read_scores(path: str) -> tuple[list[tuple[Location, ScoresManifest]], list[ScoredRows]]:
    """A folder of scores or each night that counts in it, with its manifest; and their rows."""
    if (folder := Location.of(home.input_path(path))).info().is_file:
        raise ScaledaError(f"{folder} is one file. Score into a folder, as in --out scores.")
    folders = scores_in(folder)
    return folders, [_with_night(ScoredRows.of_folder(*folder)) for folder in folders]


def _with_night(rows: ScoredRows) -> ScoredRows:
    """pandas and Spark give a night's rows the column `date`, so it goes by that name too."""
    night = night_of(rows.name)
    return replace(rows, constants=dict.fromkeys((NIGHT, "date"), str(night))) if night else rows


def _from_model(folder: Location, manifest: ScoresManifest) -> Sequence[Topic]:
    """The topics of the model that scored; none if it is gone, or has been replaced."""
    with suppress(ScaledaError, OSError):
        model = open_model(folder.lend_access(manifest.model)).model
        if model.fingerprint == manifest.model_fingerprint:
            return model.topics
    log.info(
        "The model that scored cannot be opened at %s, so its names are unknown.", manifest.model
    )
    return ()


def _from_scores(folder: Location, manifest: ScoresManifest) -> Sequence[Topic]:
    lineages = with_lineages(folder, manifest).lineages or {}
    return [Topic(topic=id, name=id, size=0, lineage=lineage) for id, lineage in lineages.items()]
