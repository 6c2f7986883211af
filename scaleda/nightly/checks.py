"""Checking a night against the recent ones, before it is published."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from scaleda.artifact.saved_model import SavedModel
from scaleda.errors import ScaledaError, suggest
from scaleda.inference.manifest import FailedCheck, NightChecks, ScoresManifest
from scaleda.inference.row_hashes import RowHashes

RECENT_NIGHTS = 7
THRESHOLDS = {
    "volume": 3.0,  # a factor; the others are added to the highest recent value
    "rejected": 0.1,
    "repeated": 0.2,
    "seen": 0.2,
    "no_evidence": 0.2,
    "unknown_words": 0.35,  # more than a new subject brings that takes a third of the rows
    "novelty": 0.15,
    "drift": 0.5,  # wide, since news alone can move a third of the rows
}
_MOVED_TOPICS = 5
_LEAST_VOLUME = 100  # rows; fewer come and go with a single busy group
_MOVED_MIX = 0.1  # a drift, beyond that of chance, from which confidence may be points off


class _Share(NamedTuple):
    """A figure from 0 to 1 that fails its check when it rises."""

    sentence: str
    depends_on_model: bool
    assumed: float | None  # the usual value while there is no night to compare with


_SHARES = {
    "rejected": _Share("{:.0%} of the input's rows were rejected", False, 0.4),
    "repeated": _Share("{:.0%} of the rows repeat another row's content", False, 0.6),
    "seen": _Share("{:.0%} of the rows or of their ids were in recent nights", False, 0.3),
    "no_evidence": _Share("{:.0%} of the rows have no known word", True, 0.3),
    "unknown_words": _Share("{:.0%} of the words are unknown to the model", True, None),
    "novelty": _Share("The rows' mean novelty is {:.0%}", True, None),
}


@dataclass(frozen=True)
class Night:
    """What the checks know of a night. An old one may have no hashes."""

    manifest: ScoresManifest
    hashes: RowHashes

    def shares_in(self, model: SavedModel) -> dict[str, float]:
        """Its shares of those of a model's topics that continue its own, and of no others."""
        own, lineages = self.manifest, self.manifest.lineages or {}
        if own.model_fingerprint == model.fingerprint:
            return own.topic_shares
        shares = {f"{lineages[id]}/{id}": share for id, share in own.topic_shares.items()}
        sources = {topic.topic: topic.sources | {topic.key: 1.0} for topic in model.topics}
        return {
            id: sum(part * shares.get(key, 0) for key, part in parts.items())
            for id, parts in sources.items()
            if parts.keys() & shares.keys()
        }

    @property
    def figures(self) -> dict[str, float]:
        """Its figure for each check, as far as its manifest has them."""
        own = self.manifest
        figures = {
            "volume": own.rows,
            "rejected": own.rejected / (own.rejected + own.rows),
            "no_evidence": own.no_evidence / own.rows,
            "unknown_words": own.unknown_words,
            "novelty": own.novelty,
        }
        known = {name: value for name, value in figures.items() if value is not None}
        return known | (own.checks.figures if own.checks else {})


def read_thresholds(given: Sequence[str]) -> dict[str, float]:
    """The default thresholds, with those that words such as `volume=5` set."""
    thresholds = dict(THRESHOLDS)
    for name, _, text in (word.partition("=") for word in given):
        if name not in THRESHOLDS:
            raise ScaledaError(f"There is no check {name!r}. {suggest(name, THRESHOLDS)}")
        try:
            thresholds[name] = float(text)
        except ValueError:
            thresholds[name] = math.nan
        if not thresholds[name] >= (least := int(name == "volume")):
            raise ScaledaError(f"Write --threshold {name}=NUMBER, with a number from {least} up.")
    return thresholds


def check_night(
    tonight: Night, recent: Sequence[Night], model: SavedModel, thresholds: Mapping[str, float]
) -> NightChecks:
    """Compare a night that the model scored with the `recent` ones that count, oldest first."""
    own, trained = tonight.manifest, {topic.topic: topic.size for topic in model.topics}
    alike = [night for night in recent if night.manifest.model_fingerprint == own.model_fingerprint]
    figures = tonight.figures | {
        "repeated": max(0, 1 - tonight.hashes.distinct_contents / own.rows)
    }
    if recent:
        earlier = [night.hashes for night in recent]  # each alone is known more precisely
        figures["seen"] = max(map(tonight.hashes.share_in, [*earlier, sum(earlier, RowHashes())]))
    if alike:
        known = [trained, *(night.manifest.topic_shares for night in alike)]
        figures["drift"] = min(_drift(own.topic_shares, shares) for shares in known)
    last = recent[-1].shares_in(model) if recent else trained
    changes = {topic: own.topic_shares[topic] - share for topic, share in last.items()}
    largest = sorted(changes, key=lambda topic: -abs(changes[topic]))[:_MOVED_TOPICS]
    lost = sum(recent[-1].manifest.topic_shares.values()) - sum(last.values()) if recent else 0
    return NightChecks(
        figures={name: round(value, 4) for name, value in figures.items()},
        failed=tuple(_failures(own, figures, recent, alike, thresholds)),
        drift_since_last_night=round(_drift(own.topic_shares, last), 4)
        if recent and last
        else None,
        moved={topic: round(changes[topic], 4) for topic in largest},
        lost=round(lost, 3),
    )


def drift_since_calibration(model: SavedModel, night: ScoresManifest) -> float | None:
    """How far a night's mix of topics is from the calibration's, if that is enough to matter."""
    calibration = model.manifest.calibration
    if not (curve := calibration.items or calibration.groups):
        return None
    mix = calibration.mix or {topic.topic: topic.size for topic in model.topics}
    rows = min(night.rows, curve.count if calibration.mix else model.manifest.stats.rows)
    drift = _drift(night.topic_shares, mix)
    return round(drift, 4) if drift > _MOVED_MIX + math.sqrt(len(mix) / rows) / 2 else None


def _drift(now: Mapping[str, float], then: Mapping[str, float]) -> float:
    return sum(abs(now.get(topic, 0) - then.get(topic, 0)) for topic in {**now, **then}) / 2


def _failures(
    own: ScoresManifest,
    figures: Mapping[str, float],
    usual: Sequence[Night],
    alike: Sequence[Night],
    thresholds: Mapping[str, float],
) -> Iterator[FailedCheck]:
    """`alike` are the usual nights that the same model scored."""

    def failure(name: str, limit: float, message: str) -> FailedCheck:
        value, limit = round(figures[name], 4), round(limit, 4)
        return FailedCheck(check=name, value=value, limit=limit, message=message)

    if sizes := [night.manifest.rows for night in usual]:
        low, high = min(sizes) / thresholds["volume"], max(sizes) * thresholds["volume"]
        if max(own.rows, min(sizes)) >= _LEAST_VOLUME and not low <= own.rows <= high:
            said = f"It has {own.rows:,} rows, and recent nights {min(sizes):,} to {max(sizes):,}."
            yield failure("volume", low if own.rows < low else high, said)
    chance = 1 / math.sqrt(own.rows)  # twice the largest standard error of a share
    for name, share in _SHARES.items():
        nights = alike if share.depends_on_model and alike else usual
        highest = max((n.figures[name] for n in nights if name in n.figures), default=share.assumed)
        if highest is None or name not in figures:
            continue
        if figures[name] > (limit := highest + thresholds[name] + chance):
            said = f"{share.sentence.format(figures[name])}, and the limit is {limit:.0%}."
            yield failure(name, limit, said)
    limit = thresholds["drift"] + chance * math.sqrt(len(own.topic_shares)) / 2
    if figures.get("drift", 0) > limit:
        said = f"The topics' shares are {figures['drift']:.2f} from those of the nearest night"
        yield failure("drift", limit, f"{said}, and the limit is {limit:.2f}.")
