"""What happened to the versions of a registered model. Each event is a tag of its version."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, Literal

import mlflow
from mlflow.entities.model_registry import ModelVersion
from pydantic import Field

from scaleda.evaluation.comparison import Comparison
from scaleda.integrations.mlflow import store
from scaleda.integrations.mlflow.tags import set_tag, tags_under
from scaleda.integrations.mlflow.versions import get_model, list_versions
from scaleda.records import Record

_EVENT, _PROMOTION, _ROLLED_BACK = "scaleda.event.", "promotion.", "rolled_back"
_MOST_EVENTS, _IN_UNITY_CATALOG = 20, 15  # of a version, which there may have 50 tags
_HELD_OUT = "held_out_"


class Event(Record):
    """A version's registration, promotion, refusal or rollback."""

    time: datetime = Field(default_factory=lambda: datetime.now(UTC))
    version: int
    event: Literal["registered", "promoted", "forced", "refused", "rolled back"]
    other_version: int | None = None  # the champion before a promotion, or after a rollback
    comparison: Comparison | None = None
    validation: dict[str, float] = Field(default_factory=dict)  # the figures of its training


def record_promotion(name: str, event: Event, **facts: Any) -> None:
    """Keep an attempt at promotion. The latest one also gets a tag for each figure."""
    compared = event.comparison
    figures = compared.model_dump() if compared else dict.fromkeys(Comparison.model_fields)
    other = event.other_version and str(event.other_version)
    facts |= {"outcome": event.event, "time": _shown(event), "against_version": other}
    number = str(event.version)
    with store.connect() as client:
        _append(client, name, event)
        for key, value in (facts | figures).items():
            text = value if isinstance(value, str) else json.dumps(value)
            set_tag(client, name, number, _PROMOTION + key, text)


def record_rollback(client: mlflow.MlflowClient, name: str, was: str, now: str) -> None:
    """Keep a rollback, and mark the version that it withdraws, also for readers of MLflow's UI."""
    event = Event(version=int(was), event="rolled back", other_version=int(now))
    with store.unless_absent():  # a bad version may have been deleted
        if not is_withdrawn(client, name, was):
            _append(client, name, event)
            set_tag(client, name, was, _ROLLED_BACK, f"{_shown(event)}, to version {now}")


def is_withdrawn(client: mlflow.MlflowClient, name: str, number: str) -> bool:
    """Whether a version was rolled back, and has not been the champion since."""
    return _ROLLED_BACK in client.get_model_version(name, number).tags


def reinstate(client: mlflow.MlflowClient, name: str, number: str) -> None:
    """Take the mark of a rollback off a version."""
    if is_withdrawn(client, name, number):
        client.delete_model_version_tag(name, number, _ROLLED_BACK)


def _shown(event: Event) -> str:
    return event.time.isoformat(timespec="seconds")


def _append(client: mlflow.MlflowClient, name: str, event: Event) -> None:
    """Store an event, if need be in place of the oldest."""
    version = client.get_model_version(name, str(event.version))
    stored = _stored(version)
    for new in [event] if stored else [*_promotion_from_tags(version), event]:
        is_full = len(stored) >= (_IN_UNITY_CATALOG if store.is_unity_catalog() else _MOST_EVENTS)
        slot = min(stored, key=lambda slot: stored[slot].time) if is_full else str(len(stored))
        stored[slot], text = new, new.model_dump_json(exclude={"validation"})
        set_tag(client, name, str(version.version), _EVENT + slot, text)


def _stored(version: ModelVersion) -> dict[str, Event]:
    tags = tags_under(_EVENT, version.tags)
    return {slot: Event.model_validate_json(text) for slot, text in tags.items()}


def _promotion_from_tags(version: ModelVersion) -> list[Event]:
    """The last promotion of an old version, which has tags for its figures but no events."""
    if "time" not in (tags := tags_under(_PROMOTION, version.tags)):
        return []
    facts: dict[str, Any] = {key: value for key, value in tags.items() if value != "null"}
    figures = {key: facts[key] for key in Comparison.model_fields if key in facts}
    return [
        Event(
            time=facts["time"],
            version=int(version.version),
            event=facts["outcome"],
            other_version=facts.get("against_version"),
            comparison=Comparison(**figures) if figures else None,
        )
    ]


def read(name: str) -> tuple[list[Event], dict[str, int]]:
    """A model's events, oldest first, and the version of each of its aliases."""
    with store.connect() as client:
        aliases = {alias: int(n) for alias, n in get_model(client, name).aliases.items()}
        versions = (client.get_model_version(name, v.version) for v in list_versions(client, name))
        events = [event for version in versions for event in _events(client, version)]
    return sorted(events, key=lambda event: event.time), aliases


def held_out(client: mlflow.MlflowClient, version: ModelVersion) -> dict[str, float]:
    """The figures of a version's training, as far as its run still has them."""
    metrics = {}
    with store.unless_absent():
        metrics = client.get_run(version.run_id).data.metrics if version.run_id else {}
    return {name.removeprefix(_HELD_OUT): v for name, v in metrics.items() if _HELD_OUT in name}


def _events(client: mlflow.MlflowClient, version: ModelVersion) -> Iterator[Event]:
    yield Event(
        time=datetime.fromtimestamp(version.creation_timestamp / 1000, UTC),
        version=int(version.version),
        event="registered",
        validation=held_out(client, version),
    )
    yield from _stored(version).values() or _promotion_from_tags(version)
