"""The group memory that a folder of nights makes, and the snapshots that keep it fast to read.

    date=D/memory/part-N.parquet   each group's sum of topic probabilities, from that night alone
    date=D/hashes.json             the smallest hashes of the night's rows, for the checks
    _memory/snapshot-D-HISTORY/    the counts summed and decayed up to D, which may be deleted
    _memory/forgotten*.json        the forgotten groups and nights

A snapshot is used only while the nights below it and the half-life are unchanged. Editing a model
rewrites no night: each topic's `sources` say which retired topics' counts it takes.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import TypeAdapter

from scaleda.inference.group_memory import (
    GroupMemory,
    MemoryBuckets,
    StoredCounts,
    bucket_file,
    keys_of,
    read_counts,
    write_counts,
)
from scaleda.nightly.nights import Nights
from scaleda.records import fingerprint
from scaleda.storage.json_file import JsonFile
from scaleda.storage.location import Location
from scaleda.storage.manifest import Manifest, damaged_files
from scaleda.storage.output import OutputFolder

SNAPSHOT_NIGHTS = 7
BUCKET_ROWS = 2_000_000
_KEPT_SNAPSHOTS = 2
# By a group's key, the last night that must not count it.
_FORGOTTEN = JsonFile("_memory/forgotten.json", TypeAdapter(dict[str, date]))
MapBuckets = Callable[[Any, int], Iterable[tuple[int, int]]]  # runs a task on each of n buckets


class SnapshotManifest(Manifest):
    """The manifest of a snapshot, which sums the group memory of many nights.

    Its `request` is the fingerprint of those nights and of the half-life.
    """

    FORMAT = "scaleda memory"

    day: date
    buckets: MemoryBuckets


@dataclass(frozen=True)
class _MergeBucket:
    memory: GroupMemory
    count: int
    output: OutputFolder

    def __call__(self, number: int, device: str) -> tuple[int, int]:
        counts = self.memory.merge(number, self.count)
        return number, write_counts(self.output.file(bucket_file(number)), counts)


class NightlyMemory:
    """The topic counts of the `nights` that count. Only the holder of their lease may change it."""

    def __init__(self, nights: Nights) -> None:
        self._nights, self._folder = nights, nights.folder

    def remove_unfinished(self) -> None:
        """Remove the snapshots that a killed run left."""
        root, whole = self._folder / "_memory", self._snapshots()
        for name in root.listing(recursive=False):
            if name.startswith("snapshot-") and root / name not in whole:
                (root / name).delete_folder()

    def history(self, day: date, half_life: float | None) -> str:
        """A fingerprint of the group memory of all nights up to and including `day`."""
        parts = self._stored_counts(day)
        nights = [(str(part.day), self._nights.published[part.day].request) for part in parts]
        return fingerprint(nights, half_life)

    def before(
        self, day: date, half_life: float | None, map_buckets: MapBuckets | None = None
    ) -> GroupMemory:
        """The group memory of the nights before `day`.

        It consists of the latest snapshot that is still valid, and the nights after that. If those
        are many, they are first summed into a new snapshot, by `map_buckets` if it is large.
        """
        parts = self._parts_before(day, half_life)
        if len(parts) > SNAPSHOT_NIGHTS:
            parts = [
                self._snapshot(GroupMemory(parts[-1].day, half_life, tuple(parts)), map_buckets)
            ]
        keys = [int(key) for key, until in _FORGOTTEN.read(self._folder).items() if day <= until]
        return GroupMemory(day, half_life, tuple(parts), tuple(keys))

    def latest(self, half_life: float | None) -> GroupMemory:
        """The group memory that the next night would have. Reading it needs no lease."""
        day = max(self._nights.published) + timedelta(1)
        self._nights.require_whole_before(date.max)
        return GroupMemory(day, half_life, tuple(self._parts_before(day, half_life)))

    def _parts_before(self, day: date, half_life: float | None) -> list[StoredCounts]:
        self._nights.require_whole_before(day)
        parts = [part for part in self._stored_counts(day) if part.day < day]
        sound = [
            StoredCounts(folder, manifest.day, manifest.buckets)
            for folder, manifest in self._snapshots().items()
            if manifest.day < day and manifest.request == self.history(manifest.day, half_life)
        ]
        if latest := max(sound, key=lambda part: part.day, default=None):
            return [latest, *(part for part in parts if part.day > latest.day)]
        return parts

    def forget(self, group_ids: Sequence[str]) -> list[str]:
        """Erase these groups' counts, and return those that had any. Safe to repeat."""
        nights, ids, found = self._nights, pa.array(group_ids, pa.string()), set()
        keys = keys_of(ids)
        _FORGOTTEN.update(self._folder, dict.fromkeys(map(str, keys), max(nights.days)))
        snapshots = [StoredCounts(at, m.day, m.buckets) for at, m in self._snapshots().items()]
        parts = [*snapshots, *self._counts_of(nights.published)]
        files = [file for part in parts for file in part.files_of(keys)]
        for day in filter(nights.is_damaged, nights.days):
            files += [file for file in nights.own_files(day) if file.parent.name == "memory"]
        for file in files:
            counts = read_counts(file)
            is_theirs = pc.is_in(counts["group_id"], ids)
            if pc.any(is_theirs).as_py():
                found.update(pc.unique(counts["group_id"].filter(is_theirs)).to_pylist())
                write_counts(file, counts.filter(pc.invert(is_theirs)))
        for day in nights.days:  # unfinished nights hold counts too
            OutputFolder.abandon(nights.night(day))
        return sorted(found)

    def _stored_counts(self, until: date) -> list[StoredCounts]:
        return self._counts_of(day for day in self._nights.counted if day <= until)

    def _counts_of(self, days: Iterable[date]) -> list[StoredCounts]:
        buckets = {day: self._nights.published[day].memory for day in days}
        return [
            StoredCounts(self._nights.night(day), day, own) for day, own in buckets.items() if own
        ]

    def _snapshots(self) -> dict[Location, SnapshotManifest]:
        """Those that are whole."""
        folders = (
            self._folder / f"_memory/{n}"
            for n in (self._folder / "_memory").listing(recursive=False)
        )
        whole = (
            each for each in folders if SnapshotManifest.is_at(each) and not damaged_files(each)
        )
        return {each: SnapshotManifest.read(each) for each in whole}

    def _snapshot(self, summed: GroupMemory, map_buckets: MapBuckets | None) -> StoredCounts:
        older = sorted(self._snapshots().items(), key=lambda pair: pair[1].day, reverse=True)
        request = self.history(summed.day, summed.half_life)
        folder = self._folder / f"_memory/snapshot-{summed.day}-{request}"
        rows = sum(sum(part.buckets.rows.values()) for part in summed.parts)
        count = 2 ** math.ceil(math.log2(max(1, rows / BUCKET_ROWS)))
        with OutputFolder.claim(folder, SnapshotManifest, request, overwrite=True) as output:
            task = _MergeBucket(summed, count, output)
            in_process = (task(number, "cpu") for number in range(count))
            written = map_buckets(task, count) if map_buckets and count > 1 else in_process
            buckets = MemoryBuckets(count=count, rows=dict(sorted(written)))
            output.publish(
                SnapshotManifest(day=summed.day, buckets=buckets), map(bucket_file, buckets.rows)
            )
        for stale, _ in older[_KEPT_SNAPSHOTS - 1 :]:
            (stale / "manifest.json").delete()
            stale.delete_folder()
        return StoredCounts(folder, summed.day, buckets)
