"""The folder of nightly scores: its published nights, and the group memory that they make."""

import json
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from scaleda.inference import row_hashes
from scaleda.inference.group_memory import (
    GroupMemory,
    MemoryBuckets,
    StoredCounts,
    bucket_file,
    keys_of,
    read_counts,
    write_counts,
)
from scaleda.inference.manifest import ScoresManifest
from scaleda.nightly.checks import RECENT_NIGHTS, Night
from scaleda.nightly.published import night_of
from scaleda.records import fingerprint
from scaleda.storage.location import Location
from scaleda.storage.manifest import Manifest, damaged_files
from scaleda.storage.output import OutputFolder

SNAPSHOT_NIGHTS = 7
BUCKET_ROWS = 2_000_000
_KEPT_SNAPSHOTS = 2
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


class NightArchive:
    """The `--out` folder of `scaleda nightly`. Only the holder of its lease may change it."""

    def __init__(self, folder: Location) -> None:
        self.folder = folder
        self._forgotten = folder / "_memory/forgotten.json"  # the last night of each group's key
        self._dropped = folder / "_memory/forgotten-nights.json"  # the content of each date
        self.nights = {
            date.fromisoformat(night): ScoresManifest.read(folder / name)
            for name in folder.listing(recursive=False)
            if (night := night_of(name)) and ScoresManifest.is_at(folder / name)
        }

    @classmethod
    def recovered(cls, folder: Location) -> "NightArchive":
        """The archive, once what a killed run left has been finished or removed."""
        for name in filter(night_of, folder.listing(recursive=False)):
            OutputFolder.recover(folder / name)
        archive, root = cls(folder), folder / "_memory"
        whole = archive._snapshots()
        for name in root.listing(recursive=False):
            if name.startswith("snapshot-") and root / name not in whole:
                (root / name).delete_folder()
        return archive

    def night(self, day: date) -> Location:
        """The folder of one date's scores."""
        return self.folder / f"date={day}"

    def abandon(self, day: date) -> None:
        """Remove what an attempt at a night has staged. Any published scores stay."""
        OutputFolder.abandon(self.night(day))
        self.night(day).delete_if_empty()

    def recent(self, day: date) -> list[Night]:
        """The last nights before `day` that were not forgotten, oldest first."""
        days = [night for night in self._counted() if night < day][-RECENT_NIGHTS:]
        files = {night: self.night(night) / row_hashes.FILE for night in days}
        return [Night(self.nights[night], row_hashes.read(file)) for night, file in files.items()]

    def history(self, day: date, half_life: float | None) -> str:
        """A fingerprint of the group memory of all nights up to and including `day`."""
        parts = self._stored_counts(day)
        nights = [(str(part.day), self.nights[part.day].request) for part in parts]
        return fingerprint(nights, half_life)

    def memory(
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
        keys = [int(key) for key, until in _read_dict(self._forgotten).items() if str(day) <= until]
        return GroupMemory(day, half_life, tuple(parts), tuple(keys))

    def latest_memory(self, half_life: float | None) -> GroupMemory:
        """The group memory that the next night would have. Reading it needs no lease."""
        day = max(self.nights) + timedelta(1)
        return GroupMemory(day, half_life, tuple(self._parts_before(day, half_life)))

    def _parts_before(self, day: date, half_life: float | None) -> list[StoredCounts]:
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
        ids, found = pa.array(group_ids, pa.string()), set()
        keys, until = keys_of(ids), max(self.nights)
        forgotten = _read_dict(self._forgotten) | dict.fromkeys(map(str, keys), str(until))
        self._forgotten.write(json.dumps(forgotten).encode())
        snapshots = [StoredCounts(at, m.day, m.buckets) for at, m in self._snapshots().items()]
        for part in [*snapshots, *self._counts_of(self.nights)]:
            for file in part.files_of(keys):
                counts = read_counts(file)
                is_theirs = pc.is_in(counts["group_id"], ids)
                if pc.any(is_theirs).as_py():
                    found.update(pc.unique(counts["group_id"].filter(is_theirs)).to_pylist())
                    write_counts(file, counts.filter(pc.invert(is_theirs)))
        for name in self.folder.listing(recursive=False):  # unfinished nights hold counts too
            if name.startswith("date="):
                OutputFolder.abandon(self.folder / name)
        return sorted(found)

    def forget_night(self, day: date) -> None:
        """Leave a published night out of the memory and the checks, until it gets other rows."""
        dropped = _read_dict(self._dropped) | {str(day): self.nights[day].dataset_content}
        self._dropped.write(json.dumps(dropped).encode())

    def _counted(self) -> list[date]:
        dropped = _read_dict(self._dropped)
        return sorted(d for d, m in self.nights.items() if dropped.get(str(d)) != m.dataset_content)

    def _stored_counts(self, until: date) -> list[StoredCounts]:
        return self._counts_of(day for day in self._counted() if day <= until)

    def _counts_of(self, days: Iterable[date]) -> list[StoredCounts]:
        buckets = {day: self.nights[day].memory for day in days}
        return [StoredCounts(self.night(day), day, own) for day, own in buckets.items() if own]

    def _snapshots(self) -> dict[Location, SnapshotManifest]:
        """Those that are whole."""
        folders = (
            self.folder / f"_memory/{n}" for n in (self.folder / "_memory").listing(recursive=False)
        )
        whole = (
            each for each in folders if SnapshotManifest.is_at(each) and not damaged_files(each)
        )
        return {each: SnapshotManifest.read(each) for each in whole}

    def _snapshot(self, summed: GroupMemory, map_buckets: MapBuckets | None) -> StoredCounts:
        older = sorted(self._snapshots().items(), key=lambda pair: pair[1].day, reverse=True)
        request = self.history(summed.day, summed.half_life)
        folder = self.folder / f"_memory/snapshot-{summed.day}-{request}"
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


def _read_dict(file: Location) -> dict[str, str]:
    return dict(json.loads(file.read())) if file.exists() else {}
