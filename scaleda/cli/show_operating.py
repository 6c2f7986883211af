"""Printing the results of nights, promotions and a model's history."""

import logging
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from scaleda.artifact.saved_model import SavedModel
from scaleda.cli import show
from scaleda.cli.console import print_result, say
from scaleda.evaluation.comparison import Comparison
from scaleda.nightly.checks import drift_since_calibration
from scaleda.workflows.nightly import NightResult

if TYPE_CHECKING:
    from scaleda.integrations.mlflow.history import Event
    from scaleda.workflows.promote import Decision

log = logging.getLogger(__name__)
_SUMMARY = {"model", "rows", "groups", "rejected", "no_evidence", "remembered", "drift"}
_OTHER_VERSION = {"refused": "against", "rolled back": "to"}


def nights(
    results: Iterable["NightResult"], model: "SavedModel", is_json: bool
) -> list["NightResult"]:
    """Summarise each night as it ends, print their folders or their JSON, and give them back."""
    ended = []
    for night in results:
        own = model if night.manifest.model_fingerprint == model.fingerprint else None
        ended.append((night, summary := _summary(night, own)))
        show.score_counts(night.manifest)
        _say_checks(summary)
        if night.folder and not is_json:
            print_result(night.folder)
    if is_json:
        show.as_json({"nights": [summary for _, summary in ended]})
    return [night for night, _ in ended]


def _summary(night: "NightResult", model: "SavedModel | None") -> dict[str, Any]:
    """The `model` is None if another one scored the night."""
    names = {topic.topic: topic.name for topic in model.topics} if model else {}
    checks = night.manifest.checks  # which an old night may lack
    return {
        "date": str(night.day),
        "published": night.folder is not None,
        "folder": night.folder and str(night.folder),
        **night.manifest.model_dump(include=_SUMMARY),
        "drift_since_last_night": checks and checks.drift_since_last_night,
        "drift_since_calibration": model and drift_since_calibration(model, night.manifest),
        "moved": [
            {"topic": topic, "name": names.get(topic, topic), "change": change}
            for topic, change in (checks.moved.items() if checks else ())
        ],
        "figures": checks.figures if checks else {},
        "failed_checks": [each.model_dump() for each in checks.failed] if checks else [],
    }


def _say_checks(night: dict[str, Any]) -> None:
    since = night["drift_since_last_night"]
    also = "" if since is None else f", and {since:.2f} since the night before"
    say(f"Drift is {night['drift']:.2f} from the training data{also}.")
    if moved := [f"{t['name']} {100 * t['change']:+.1f}" for t in night["moved"]]:
        say(f"Topics that moved most, in points of share: {'; '.join(moved)}.")
    if drift := night["drift_since_calibration"]:
        say(
            f"The mix of topics is {drift:.2f} from the one that confidence was calibrated on, so "
            "confidence and --precision may not hold. Label a random sample of new rows, and run "
            "`scaleda calibrate`."
        )
    if failed := night["failed_checks"]:
        fate = "was published all the same" if night["published"] else "is held back"
        reasons = "".join(f"\n  {each['check']}: {each['message']}" for each in failed)
        log.warning("%s is a SUSPECT NIGHT, and %s.%s", night["date"], fate, reasons)
        if night["published"]:
            say(f"To take it out of the group memory: scaleda forget DIR --date {night['date']}")
        else:
            say("To accept it as it is, score that date with --checks off.")


def decision(made: "Decision", margin: float, is_json: bool) -> None:
    """Explain a promotion or a refusal, and print the version that is now the champion."""
    new, old, compared = made.challenger, made.champion, made.comparison
    if old and compared:
        say(
            f"{compared.metric} on {compared.labelled:,} {compared.level}: "
            f"{compared.challenger:.4f} for version {new.number}, "
            f"{compared.champion:.4f} for version {old.number}. The gain's 95% interval is "
            f"{compared.lower_bound:+.4f} to {compared.upper_bound:+.4f}."
        )
    if new == old:
        say(f"Already done: version {new.number} is the champion of {new.name}.")
    elif made.is_promoted:
        say(f"Promoted: version {new.number} is now the champion of {new.name}.")
    else:
        say(f"Refused: the gain is not surely above {margin:g}, so the champion stays.")
    champion = new if made.is_promoted or not old else old
    if is_json:
        facts = {"promoted": made.is_promoted, "champion": champion.uri, "challenger": new.uri}
        show.as_json(facts | {"comparison": compared and compared.model_dump()})
    else:
        print_result(champion.uri)


def history(events: list["Event"], aliases: dict[str, int], is_json: bool) -> None:
    """Print a registered model's events, and which versions have its aliases now."""
    if is_json:
        show.as_json({"aliases": aliases, "events": [e.model_dump(mode="json") for e in events]})
        return
    show.table(["time (UTC)", "version", "event", "figures"], map(_event_row, events))
    for alias, number in sorted(aliases.items(), reverse=True):
        print_result(f"@{alias} is version {number}.")


def _event_row(event: "Event") -> list[str]:
    other = f" {_OTHER_VERSION.get(event.event, 'over')} version {event.other_version}"
    held_out = show.figures_line(event.validation)
    figures = _compared(event.comparison) if event.comparison else held_out
    said = event.event + other * bool(event.other_version)
    return [f"{event.time:%Y-%m-%d %H:%M}", str(event.version), said, figures]


def _compared(compared: "Comparison") -> str:
    return (
        f"{compared.metric} {compared.challenger:.4f} against {compared.champion:.4f}, "
        f"gain {compared.lower_bound:+.4f} to {compared.upper_bound:+.4f}"
    )
