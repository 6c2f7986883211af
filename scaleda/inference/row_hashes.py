"""The smallest hashes of many rows, which tell how many differ, and how many two nights share.

This is the sketch of the k minimum values. Those of shards add up to that of the whole.
"""

import numpy as np
import pyarrow as pa
from pydantic import ValidationError

from scaleda.arrays.dense import Array, contiguous
from scaleda.arrays.hashing import hash_bytes, splitmix64
from scaleda.copies.signatures import content_hashes
from scaleda.inputs.columns import Columns
from scaleda.records import Record
from scaleda.storage.location import Location

FILE = "hashes.json"  # in a night's folder
_KEPT = 1024  # so an estimate is within about 3%
_LEAST_COMPARED = 20
_Hashes = tuple[int, ...]


class RowHashes(Record):
    """Three sketches of some rows. Each is the smallest distinct hashes of one part of them."""

    contents: _Hashes = ()  # the texts, vectors or images alone
    rows: _Hashes = ()  # those together with the group's id
    ids: _Hashes = ()

    @classmethod
    def of(cls, rows: pa.Table, columns: Columns) -> "RowHashes":
        """The sketch of some stored rows. Default ids are left out, since they say nothing."""
        content = content_hashes(rows)
        contents = with_groups = _sketch(content)
        if columns.group:
            with_groups = _sketch(splitmix64(content, hash_bytes(contiguous(rows["group_id"]))))
        ids = _sketch(hash_bytes(contiguous(rows["item_id"]))) if columns.id else ()
        return cls.model_construct(contents=contents, rows=with_groups, ids=ids)

    def __add__(self, other: "RowHashes") -> "RowHashes":
        both = {name: np.array(own + getattr(other, name), np.uint64) for name, own in self}
        return RowHashes.model_construct(None, **{n: _smallest(v) for n, v in both.items()})

    @property
    def distinct_contents(self) -> float:
        """The number of different contents, which is exact if they are few."""
        kept = self.contents
        return len(kept) if len(kept) < _KEPT else (_KEPT - 1) * 2**64 / kept[-1]

    def share_in(self, other: "RowHashes") -> float:
        """The share of these rows, or of their ids if that is larger, that `other` has too."""
        return max(_share_in(self.rows, other.rows), _share_in(self.ids, other.ids))


def read(file: Location) -> RowHashes:
    """A night's stored sketch. If it is missing or damaged, no row counts as seen in that night."""
    try:
        return RowHashes.model_validate_json(file.read())
    except (FileNotFoundError, ValidationError):
        return RowHashes()


def _sketch(hashes: Array) -> _Hashes:
    return _smallest(splitmix64(hashes, 1))


def _smallest(hashes: Array) -> _Hashes:
    return tuple(np.unique(hashes)[:_KEPT].tolist())


def _share_in(own: _Hashes, other: _Hashes) -> float:
    """Only below the other's largest hash is it known what the other has."""
    known = {each for each in own if len(other) < _KEPT or each <= other[-1]}
    is_enough = known and len(known) >= min(len(own), _LEAST_COMPARED)
    return len(known.intersection(other)) / len(known) if is_enough else 0.0
