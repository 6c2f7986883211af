"""Scoring each date's new rows into a folder of its own, with earlier nights' group memory."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from functools import partial
from typing import Literal

from scaleda.dataset.dataset import Dataset
from scaleda.errors import NoRowsError, ScaledaError, examples
from scaleda.inference.manifest import ScoresManifest
from scaleda.inference.row_hashes import RowHashes
from scaleda.limits import LEASE_SECONDS
from scaleda.nightly.checks import THRESHOLDS, Night, check_night
from scaleda.nightly.memory import NightlyMemory
from scaleda.nightly.nights import Nights, night_of
from scaleda.storage import home
from scaleda.storage.lease import Lease
from scaleda.storage.location import Location
from scaleda.storage.manifest import MANIFEST, damaged_files
from scaleda.storage.output import OutputFolder
from scaleda.workflows.emerging import emerging_if_any
from scaleda.workflows.inputs import InputSpec
from scaleda.workflows.score import ScoreRequest, score

log = logging.getLogger(__name__)
Checks = Literal["broken", "strict", "warn", "off"]
_LOGGED = """
    rows groups no_evidence low_confidence rejected remembered seconds unknown_words novelty drift
"""


@dataclass(frozen=True)
class NightlyRequest:
    """The arguments of `scaleda nightly`."""

    scoring: ScoreRequest  # whose model was resolved once, for every night
    out: Location
    date_column: str | None = None
    remember: bool = True
    half_life: float | None = None
    lease_seconds: float = LEASE_SECONDS
    track: bool = True
    overwrite: bool = False
    checks: Checks = "broken"
    thresholds: Mapping[str, float] = field(default_factory=THRESHOLDS.copy)

    @property
    def is_dated(self) -> bool:
        """Whether different dates get different rows."""
        rows = self.scoring.input
        return bool(self.date_column) or all("{date}" in f"{p}{rows.where}" for p in rows.paths)

    def refuses(self, night: ScoresManifest) -> bool:
        """Whether `checks` asks to hold back such a night."""
        return {"broken": night.is_suspect, "strict": bool(night.doubts)}.get(self.checks, False)


@dataclass(frozen=True)
class NightResult:
    """A date's scores, and their folder unless they were held back."""

    day: date
    manifest: ScoresManifest
    folder: Location | None
    left_out: str | None  # why it is not in the memory and the shares


class _HeldBackError(Exception):
    def __init__(self, manifest: ScoresManifest) -> None:
        self.manifest = manifest


def score_nights(request: NightlyRequest, days: list[date]) -> Iterator[NightResult]:
    """Score the `days`, oldest first, and give the result of each that has rows.

    A date that fails does not stop the others. Its error is raised once they are done.
    """
    _check(request, days)
    found, errors = False, dict[str, date]()
    with Lease(request.out, request.lease_seconds) as lease, request.scoring.engine.session():
        nights = recovered(request.out)
        for day in days:
            lease.check()
            try:
                result = _attempt(request, nights, day, lease)
            except ScaledaError as error:
                if errors.setdefault(str(error), day) != day:
                    break  # the same cause again, so it does not lie in one date
            else:
                found |= bool(result)
                yield from filter(None, [result])
    if errors:
        said = [f"The night of {day} was not scored. {error}" for error, day in errors.items()]
        raise ScaledaError("\n".join(said))
    if not found:
        raise ScaledaError(f"The input has no rows from {days[0]} to {days[-1]}.")


def recovered(folder: Location) -> Nights:
    """The nights in a folder, once what a killed run left has been finished or removed."""
    for name in filter(night_of, folder.listing(recursive=False)):
        OutputFolder.recover(folder / name)
    NightlyMemory(nights := Nights(folder)).remove_unfinished()
    return nights


def _attempt(
    request: NightlyRequest, nights: Nights, day: date, lease: Lease
) -> NightResult | None:
    """None if the date has no rows."""
    result = None
    try:
        _publish(request, nights, day, lease)
    except NoRowsError as error:
        stays = ", so its earlier scores stay" if day in nights.published else ""
        log.warning("Nothing is published for %s%s. %s", day, stays, error)
    except _HeldBackError as held:
        _track(request, day, held.manifest, "FAILED")
        result = NightResult(day, held.manifest, None, "held back")
    else:
        if request.checks == "off":
            nights.accept(day)
        return NightResult(day, nights.published[day], nights.night(day), nights.why_left_out(day))
    OutputFolder.abandon(nights.night(day))
    nights.night(day).delete_if_empty()
    return result


def _check(request: NightlyRequest, days: list[date]) -> None:
    if len(days) > 1 and not request.is_dated:
        raise ScaledaError(
            "Every date would get the same rows. Put {date} in INPUT, or give --date-column."
        )
    if request.half_life is not None and not request.half_life > 0:
        raise ScaledaError("--half-life must be a number of days above 0.")
    if request.out.info().is_file:
        raise ScaledaError(f"{request.out} is a file. Give a folder for the output.")


def _publish(request: NightlyRequest, nights: Nights, day: date, lease: Lease) -> None:
    rows = request.scoring.input
    paths = [path.replace("{date}", str(day)) for path in rows.paths]
    where = rows.where and rows.where.replace("{date}", str(day))
    rows = replace(rows, paths=paths, where=where)
    if request.date_column:
        rows = rows.dated(request.scoring.loaded.model, request.date_column, day, day)
    if (published := nights.published.get(day)) and not request.overwrite:
        _check_unchanged(request, published, rows, day)
        if not (damaged := damaged_files(nights.night(day))):
            log.info("%s is already published, and stays as it is.", day)
            return
        log.warning("%s has lost %s, so it is scored again.", day, examples(damaged))
    scoring, history = replace(request.scoring, input=rows, night=day), None
    if _has_memory(request, rows):
        if not request.is_dated and set(nights.published) - {day}:
            log.warning(
                "All of the input counts as new on %s. If an earlier night had some of it, the "
                "memory counts that twice: put {date} in INPUT, or give --date-column.",
                day,
            )
        memory = NightlyMemory(nights).before(day, request.half_life, scoring.engine.on_cpus().map)
        scoring = replace(scoring, memory=memory)
        history = NightlyMemory(nights).history(day - timedelta(1), request.half_life)
    overwrite = request.overwrite or bool(published)
    if nights.is_damaged(day):
        log.warning("%s has no sound manifest, so it is scored again.", day)
        (nights.night(day) / MANIFEST).delete()
    review = partial(_review, request, nights, day)
    nights.published[day] = score(scoring, nights.night(day), overwrite, history, lease, review)
    _track(request, day, nights.published[day], "FINISHED")


def _review(
    request: NightlyRequest,
    nights: Nights,
    day: date,
    manifest: ScoresManifest,
    hashes: RowHashes,
    rows: InputSpec | Dataset,
) -> ScoresManifest:
    """The manifest with its checks and what has emerged, unless the checks hold the night back."""
    model = request.scoring.loaded.model
    checks = check_night(Night(manifest, hashes), nights.recent(day), model, request.thresholds)
    checks = checks.model_copy(update={"is_accepted": request.checks == "off"})
    if (found := emerging_if_any(model, rows, manifest.rows)) is not None:
        subjects = tuple(subject.model_copy(update={"typical": ()}) for subject in found)
        manifest = manifest.model_copy(update={"emerging": subjects})
    if request.refuses(manifest := manifest.model_copy(update={"checks": checks})):
        raise _HeldBackError(manifest)
    for file in nights.own_files(day) if nights.is_damaged(day) else ():
        file.delete()
    return manifest


def _has_memory(request: NightlyRequest, rows: InputSpec) -> bool:
    model = request.scoring.loaded.model
    is_grouped = bool(rows.columns_for(model).group)
    return request.remember and model.scorer.USES_GROUP_MEMORY and is_grouped


def _check_unchanged(
    request: NightlyRequest, published: ScoresManifest, rows: InputSpec, day: date
) -> None:
    """Late rows are never dropped in silence. Input that has since been removed is no fault."""
    model = request.scoring.loaded.model
    try:
        if rows.fingerprint_for(model) == published.input:
            return
        with home.scratch() as scratch:
            now = rows.for_model(model, scratch, 1, labels=False).manifest
    except NoRowsError:
        return
    if now.content != published.dataset_content:
        raise ScaledaError(
            f"{day} was published with {published.rows:,} rows, but its input has changed and "
            f"now has {now.rows:,}. Score it again, in place of the old, with --overwrite."
        )


def _track(request: NightlyRequest, day: date, night: ScoresManifest, status: str) -> None:
    if not request.track:
        return
    from scaleda.integrations.mlflow import aliases
    from scaleda.integrations.mlflow.runs import Run

    assert night.checks is not None
    figures = {name: getattr(night, name) for name in _LOGGED.split()} | {
        "rows_per_second": night.rows / max(night.seconds, 1e-3),
        "drift_since_last_night": night.checks.drift_since_last_night,
        "failed_checks": len(night.doubts),
        "emerging": None if night.emerging is None else len(night.emerging),
    }
    metrics = {name: value for name, value in figures.items() if value is not None}
    parameters = {
        "date": day,
        "model": night.model,
        "out": request.out,
        "half_life": request.half_life,
        "emerging": "; ".join(subject.name for subject in night.emerging or ())[:250],
    }
    try:
        run = Run(f"nightly {day}")
        run.describe(parameters, "scoring", " ".join(request.scoring.input.shown), night.dataset)
        run.log(metrics, step=0)
        run.attach("manifest.json", night.model_dump_json(indent=1))
        run.end(status)
        if version := request.scoring.loaded.registered:
            aliases.reconcile(version.name)
    except ScaledaError as error:
        log.warning("%s was not tracked. %s", day, error)
