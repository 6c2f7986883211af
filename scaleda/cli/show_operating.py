"""Printing the results of nights, promotions and a model's history."""

import logging
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from scaleda.artifact.saved_model import SavedModel
from scaleda.cli import show
from scaleda.cli.console import print_result, say
from scaleda.cli.show_subjects import subject_line
from scaleda.evaluation.comparison import Comparison
from scaleda.nightly.checks import drift_since_calibration
from scaleda.nightly.nights import HOW_TO_ACCEPT
from scaleda.workflows.nightly import NightResult

if TYPE_CHECKING:
    from scaleda.integrations.mlflow.history import Event
    from scaleda.workflows.promote import Decision

log = logging.getLogger(__name__)
_SUMMARY = {"model", "rows", "groups", "rejected", "no_evidence", "remembered", "drift"}
_NOTABLE_LOSS = 0.01
_OTHER_VERSION = {"refused": "against", "rolled back": "to"}


def nights(
    results: Iterable["NightResult"], model: "SavedModel", is_json: bool
) -> list["NightResult"]:
    """Summarise each night as it ends, print their folders or their JSON, and give them back."""
    ended = []
    try:
        for night in results:
            own = model if night.manifest.model_fingerprint == model.fingerprint else None
            ended.append((night, summary := _summary(night, own)))
            show.score_counts(night.manifest, f"{night.day}: ")
            _say_changes(summary)
            _say_emerging(night)
            _say_checks(summary)
            if night.folder and not is_json:
                print_result(night.folder)
    finally:  # the error of one date comes after the results of the others
        if is_json and ended:
            show.as_json({"nights": [summary for _, summary in ended]})
    return [night for night, _ in ended]


def _summary(night: "NightResult", model: "SavedModel | None") -> dict[str, Any]:
    """The `model` is None if another one scored the night."""
    names = {topic.topic: topic.name for topic in model.topics} if model else {}
    checks = night.manifest.checks  # which an old night may lack
    return {
        "date": str(night.day),
        "published": night.folder is not None,
        "left_out": night.left_out,
        "folder": night.folder and str(night.folder),
        **night.manifest.model_dump(include=_SUMMARY),
        "drift_since_last_night": checks and checks.drift_since_last_night,
        "drift_since_calibration": model and drift_since_calibration(model, night.manifest),
        "moved": [
            {"topic": topic, "name": names.get(topic, topic), "change": change}
            for topic, change in (checks.moved.items() if checks else ())
        ],
        "emerging": [
            each.model_dump(exclude={"typical"}) for each in night.manifest.emerging or ()
        ],
        "figures": checks.figures if checks else {},
        "lost": checks.lost if checks else 0,
        "failed_checks": [
            each.model_dump() | {"is_news": each.is_news} for each in night.manifest.doubts
        ],
    }


def _say_changes(night: dict[str, Any]) -> None:
    since = night["drift_since_last_night"]
    also = "" if since is None else f", and {since:.2f} since the night before"
    say(f"On {night['date']}, drift is {night['drift']:.2f} from the training data{also}.")
    if moved := [f"{t['name']} {100 * t['change']:+.1f}" for t in night["moved"]]:
        say(f"Topics that moved most, in points of share: {'; '.join(moved)}.")
    if drift := night["drift_since_calibration"]:
        say(
            f"The mix of topics is {drift:.2f} from the one that confidence was calibrated on, so "
            "confidence and --precision may not hold. Label a random sample of new rows, and run "
            "`scaleda calibrate`."
        )
    if night["lost"] >= _NOTABLE_LOSS:
        log.warning(
            "The model has changed, and lacks the topics of %.0f%% of the night before. Their "
            "group memory does not carry over, and they are not compared. A model that is trained "
            "with --from keeps them.",
            100 * night["lost"],
        )


def _say_emerging(night: "NightResult") -> None:
    if found := night.manifest.emerging:
        lines = "".join(f"\n  {subject_line(subject)}" for subject in found)
        say(f"On {night.day}, these subjects are new since training, or have surged:{lines}")
    elif found is not None:
        say(f"On {night.day}, no subject is new since training.")


def _say_checks(night: dict[str, Any]) -> None:
    reasons = "".join(f"\n  {each['check']}: {each['message']}" for each in night["failed_checks"])
    if why := night["left_out"]:
        state = f"published, but {why}" if night["published"] else why
        log.warning(
            "%s is %s, so it is not in the group memory or in `shares`.%s\n%s",
            *(night["date"], state, reasons, HOW_TO_ACCEPT),
        )
    elif reasons:
        say(f"{night['date']} differs from the recent nights, and is published as news.{reasons}")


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
