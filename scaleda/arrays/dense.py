"""Small operations on NumPy and Arrow arrays."""

from typing import Any

import numpy as np
import pyarrow as pa
import scipy  # which imports `scipy.sparse` only when that is first used
from numpy.typing import NDArray

Array = NDArray[Any]
UNKNOWN = -1  # in place of a label, or of any other id


def inverse_permutation(order: Array) -> Array:
    """The permutation that undoes `order`."""
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return places


def contiguous(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """An Arrow column in one piece, without a copy if it already is."""
    if isinstance(column, pa.Array):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def writable(values: Array, dtype: type | None = None) -> Array:
    """The array in the one form that a kernel is compiled for, without a copy if it has that."""
    values = np.ascontiguousarray(values, dtype)
    return values if values.flags.writeable else values.copy()


def to_mask(condition: pa.Array) -> Array:
    """An Arrow array of booleans as a NumPy mask, in which null counts as false."""
    values: Array = condition.fill_null(False).to_numpy(zero_copy_only=False)
    return values


def one_hot(labels: Array, width: int) -> "scipy.sparse.csr_array":
    """A sparse matrix with a 1 at each row's label, and none where the label is `UNKNOWN`."""
    known = np.flatnonzero(labels != UNKNOWN)
    ones = np.ones(len(known), np.float32)
    return scipy.sparse.csr_array((ones, (known, labels[known])), (len(labels), width))


def sigmoid(logits: Array) -> Array:
    """1 / (1 + exp(-logits)), without overflow. SciPy's would take long to import."""
    small = np.exp(-np.abs(logits))
    return np.asarray(np.where(logits < 0, small, 1) / (1 + small))


def unit_rows(points: Array) -> Array:
    """The matrix with each row scaled to length 1. A row of zeros stays as it is."""
    scaled: Array = points / np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-6)
    return scaled
