"""A few training rows of each discovered topic, by which a topic can be named and split later."""

import json
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import safetensors.numpy

from scaleda.arrays.dense import Array
from scaleda.batching.batch import Batch
from scaleda.batching.featuriser import Featuriser

_TEXTS, _ARRAYS = "sample.json", "sample.safetensors"


@dataclass(frozen=True)
class RowSample:
    """N rows, without their groups and labels."""

    rows: pa.Table  # `item_id`, and the start of each text column
    vectors: Array  # (N, D) as the network reads them, with any embeddings
    topics: Array  # (N,) the position of each row's likeliest topic
    weights: Array  # (N,) how many rows each stands for

    def __len__(self) -> int:
        return len(self.topics)

    def take(self, chosen: Array) -> "RowSample":
        """The rows with these numbers."""
        arrays = self.vectors, self.topics, self.weights
        return RowSample(self.rows.take(chosen), *(array[chosen] for array in arrays))

    def join(self, other: "RowSample") -> "RowSample":
        """These rows, and then the other's."""
        return RowSample(
            pa.concat_tables([self.rows, other.rows]),
            np.concatenate([self.vectors, other.vectors]),
            np.append(self.topics, other.topics),
            np.append(self.weights, other.weights),
        )

    def batch(self, featuriser: Featuriser) -> Batch:
        """The rows as a model reads them, each as a group of its own."""
        unknown = pa.nulls(len(self), pa.string())
        columns = {"key": np.arange(len(self)), "label": unknown, "item_label": unknown}
        if length := self.vectors.shape[1]:
            columns["vector"] = pa.FixedSizeListArray.from_arrays(self.vectors.ravel(), length)
        columns |= {f"feature_{n}": unknown for n in range(len(featuriser.stats.features))}
        rows = pa.table(dict(zip(self.rows.column_names, self.rows.columns, strict=True)) | columns)
        return featuriser.whole(rows, np.arange(len(self) + 1))

    def to_files(self) -> dict[str, bytes]:
        """Its files in a model's folder."""
        arrays = {"vectors": self.vectors, "topics": self.topics, "weights": self.weights}
        return {
            _TEXTS: json.dumps(self.rows.to_pydict(), ensure_ascii=False).encode(),
            _ARRAYS: safetensors.numpy.save(arrays),
        }

    @classmethod
    def from_files(cls, files: dict[str, bytes]) -> "RowSample | None":
        """The sample among a model's files, if it has one."""
        if _TEXTS not in files:
            return None
        columns = json.loads(files[_TEXTS])
        rows = pa.table(columns, pa.schema(dict.fromkeys(columns, pa.string())))
        return cls(rows, **safetensors.numpy.load(files[_ARRAYS]))
