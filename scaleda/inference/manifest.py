"""The `manifest.json` of a folder of scores, and the counts that it is made from."""

import numpy as np
from pydantic import Field

from scaleda.inference.group_memory import MemoryBuckets
from scaleda.inference.row_hashes import RowHashes
from scaleda.inference.subject import Subject
from scaleda.records import Record, is_empty
from scaleda.storage.manifest import Manifest


class ScoreCounts(Record):
    """What was counted while scoring one part. The counts of several parts add up with `+`."""

    rows: int
    groups: int
    no_evidence: int  # rows
    low_confidence: int  # rows
    cut: int  # groups that were longer than the model reads
    mass: tuple[float, ...]  # of each topic
    parts: tuple[str, ...]  # the files of scores that were written, such as items/part-0.parquet
    novelty: float  # summed over the rows
    hashes: RowHashes  # of a night's rows
    parent_only: int = 0  # rows
    words: int = 0  # but stop words, each once in a row
    unknown_words: int = 0
    remembered: int = 0  # groups that had a memory
    memory_rows: dict[int, int] = Field({})  # that were written, by bucket
    content: int = 0  # as `ShardInfo.content`, for rows that lie in no shard

    def __add__(self, other: "ScoreCounts") -> "ScoreCounts":
        sums = {n: v + getattr(other, n) for n, v in self if n not in ("mass", "memory_rows")}
        mass, written = np.add(self.mass, other.mass).tolist(), self.memory_rows | other.memory_rows
        return ScoreCounts.model_construct(None, **sums, mass=mass, memory_rows=written)


class FailedCheck(Record):
    """A figure of a night that is beyond its limit."""

    check: str
    value: float
    limit: float
    message: str

    @property
    def is_news(self) -> bool:
        """Whether it only shows that the night is different, and not that it is broken."""
        is_surge = self.check == "volume" and self.value > self.limit
        return is_surge or self.check in ("novelty", "drift")


class NightChecks(Record):
    """How a night compares with the nights before it."""

    figures: dict[str, float]  # by the name of their check
    failed: tuple[FailedCheck, ...]
    drift_since_last_night: float | None
    moved: dict[str, float]  # the largest changes of a topic's share since then, or since training
    lost: float = Field(0, exclude_if=is_empty)  # the last night's share in topics that are gone
    is_accepted: bool = Field(False, exclude_if=is_empty)  # by someone, whatever has failed


class ScoresManifest(Manifest):
    """Which model scored which input, how many rows it marked, and the shares of the topics."""

    FORMAT = "scaleda scores"

    model: str  # a folder, or models:/NAME/VERSION
    model_version: str | None
    model_fingerprint: str
    input: str  # the fingerprint of its files
    dataset: str
    dataset_content: str
    created: str
    seconds: float
    rows: int  # that were scored; with `rejected`, all of the input
    groups: int
    no_evidence: int
    low_confidence: int
    parent_only: int = Field(0, exclude_if=is_empty)
    cut: int
    rejected: int
    uncalibrated: tuple[str, ...]  # the tables whose confidence is blank or a raw probability
    unknown_words: float | None  # as a share
    topic_shares: dict[str, float]
    drift: float  # the total variation between those and the training data's
    remembered: int
    memory: MemoryBuckets | None
    novelty: float | None = None  # the mean of the rows
    checks: NightChecks | None = None
    emerging: tuple[Subject, ...] | None = Field(None, exclude_if=lambda found: found is None)
    lineages: dict[str, str] | None = None  # as `Topic.lineage`, by id; earlier releases wrote none

    @property
    def doubts(self) -> tuple[FailedCheck, ...]:
        """The checks that a night has failed, unless someone has accepted it."""
        return self.checks.failed if self.checks and not self.checks.is_accepted else ()

    @property
    def is_suspect(self) -> bool:
        """Whether a night looks broken, and no one has accepted it."""
        return not all(failed.is_news for failed in self.doubts)
