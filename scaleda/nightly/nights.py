"""The nights in a folder, and which of them count. Reading them needs no lease."""

import logging
import re
from datetime import date

from pydantic import TypeAdapter

from scaleda.errors import NewerFormatError, ScaledaError, examples
from scaleda.inference import row_hashes
from scaleda.inference.group_memory import bucket_file, read_counts
from scaleda.inference.manifest import ScoresManifest
from scaleda.nightly.checks import RECENT_NIGHTS, Night
from scaleda.storage.json_file import JsonFile
from scaleda.storage.location import Location
from scaleda.storage.manifest import MANIFEST
from scaleda.storage.output import OutputFolder

log = logging.getLogger(__name__)
HOW_TO_ACCEPT = "To accept a night as it is, run `scaleda nightly` for its date with --checks off."
_NIGHT, _DISCOVERED = re.compile(r"date=(\d{4}-\d\d-\d\d)"), re.compile(r"t\d+")
_OWN_FILE = re.compile(
    r"(items|groups|memory|rejected)/part-\d+\.parquet|(items|groups)\.(csv|xlsx)|hashes\.json"
)
# By date, the content that a night had when it was forgotten.
_FORGOTTEN = JsonFile("_memory/forgotten-nights.json", TypeAdapter(dict[str, str]))


def night_of(name: str) -> date | None:
    """The date in the name of a night's folder; None for any other name."""
    found = _NIGHT.fullmatch(name)
    return date.fromisoformat(found[1]) if found else None


class Nights:
    """The `--out` folder of `scaleda nightly`. Only the holder of its lease may change it."""

    def __init__(self, folder: Location) -> None:
        self.folder, self._forgotten = folder, _FORGOTTEN.read(folder)
        self.days = [day for name in folder.listing(recursive=False) if (day := night_of(name))]
        self.published: dict[date, ScoresManifest] = {}
        self._faults: dict[date, str] = {}  # of the nights that have scores, but no sound manifest
        for day in self.days:
            try:
                self.published[day] = ScoresManifest.read(self.night(day))
            except NewerFormatError:
                raise
            except ScaledaError as error:
                if self.own_files(day) and not OutputFolder.is_moving(self.night(day)):
                    self._faults[day] = str(error)

    def night(self, day: date) -> Location:
        """The folder of one date's scores."""
        return self.folder / f"date={day}"

    def own_files(self, day: date) -> list[Location]:
        """A night's files as their names tell, for when there is no manifest to list them."""
        names = filter(_OWN_FILE.fullmatch, self.night(day).listing())
        return [self.night(day) / name for name in names]

    @property
    def counted(self) -> list[date]:
        """The nights that make the memory, the shares and the standard of the checks."""
        return [day for day in sorted(self.published) if not self.why_left_out(day)]

    def why_left_out(self, day: date) -> str | None:
        """Why a date's folder does not count; None if it does."""
        if not (night := self.published.get(day)):
            return "without a sound manifest" if day in self._faults else "not finished"
        if self._forgotten.get(str(day)) == night.dataset_content:
            return "forgotten"
        return "suspect" if night.is_suspect else None

    def name_left_out(self) -> None:
        """Warn of the nights that do not count."""
        reasons = {str(day): self.why_left_out(day) for day in self.days}
        for why in sorted(filter(None, set(reasons.values()))):
            days = (day for day, reason in reasons.items() if reason == why)
            log.warning("Nights that are %s are left out: %s.", why, examples(days, 10))

    def is_damaged(self, day: date) -> bool:
        """Whether a night has scores, but its manifest is missing, cut or altered."""
        return day in self._faults and day not in self.published

    def require_whole_before(self, day: date) -> None:
        """Refuse to go on without a damaged night, unless someone has said to forget it."""
        for earlier, fault in self._faults.items():
            if earlier < day and self.is_damaged(earlier) and str(earlier) not in self._forgotten:
                raise ScaledaError(
                    f"The group memory would lack the night of {earlier}. {fault} Score that date "
                    f"again, or go on without it: scaleda forget {self.folder} --date {earlier}"
                )

    def recent(self, day: date) -> list[Night]:
        """The last nights that count before `day`, oldest first."""
        days = [night for night in self.counted if night < day][-RECENT_NIGHTS:]
        return [
            Night(
                with_lineages(folder, self.published[n]), row_hashes.read(folder / row_hashes.FILE)
            )
            for n, folder in zip(days, map(self.night, days), strict=True)
        ]

    def forget(self, day: date) -> None:
        """Leave a night out, until it is accepted or gets other rows."""
        night = self.published.get(day)
        self._forgotten[str(day)] = night.dataset_content if night else ""
        _FORGOTTEN.write(self.folder, self._forgotten)

    def accept(self, day: date) -> None:
        """Let a published night count, even if it has failed checks or was forgotten."""
        if (night := self.published[day]).doubts and night.checks:
            checks = night.checks.model_copy(update={"is_accepted": True})
            self.published[day] = night.model_copy(update={"checks": checks})
            (self.night(day) / MANIFEST).write(self.published[day].to_json())
        if self._forgotten.pop(str(day), None) is not None:
            _FORGOTTEN.write(self.folder, self._forgotten)


def scores_in(folder: Location) -> list[tuple[Location, ScoresManifest]]:
    """A folder of scores with its manifest, or those of its nights that count, oldest first."""
    asked = night_of(folder.name)
    if not (nights := Nights(folder.parent if asked else folder)).published:
        return [(folder, ScoresManifest.read(folder))]
    if asked:
        nights.days = [asked]
    nights.name_left_out()
    if not (days := [day for day in nights.counted if day in nights.days]):
        raise ScaledaError(f"No night in {folder} counts. {HOW_TO_ACCEPT}")
    return [(nights.night(day), nights.published[day]) for day in days]


def with_lineages(folder: Location, scores: ScoresManifest) -> ScoresManifest:
    """The manifest with its `lineages`. In scores of earlier releases, the group memory has them.

    Without that too, a label is the same in every model, and a discovered topic in its own alone.
    """
    if scores.lineages:
        return scores
    lineages = {
        id: scores.model_fingerprint if _DISCOVERED.fullmatch(id) else ""
        for id in scores.topic_shares
    }
    for bucket in scores.memory.rows if scores.memory else ():
        pairs = read_counts(folder / bucket_file(bucket)).group_by(["topic", "lineage"])
        lineages |= {row["topic"]: row["lineage"] for row in pairs.aggregate([]).to_pylist()}
    return scores.model_copy(update={"lineages": lineages})
