"""Bringing each step's batch to the device, with one copy that the step does not wait for."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from scaleda.arrays.bags import BagsOfWords
from scaleda.batching.batch import Batch
from scaleda.dataset.splits import Split
from scaleda.models.base import Trainable
from scaleda.ops.torch.tensors import TorchOps
from scaleda.threads import ahead
from scaleda.training.batches import WorkerBatches

MOST_RESIDENT_BYTES = 2 << 30  # the host holds a few times as much while it uploads them
Upload = Callable[[], Any]


class Feed:
    """Gives a model its prepared batches. For a GPU, a thread prepares each one step ahead."""

    def __init__(self, model: Trainable, batches: WorkerBatches, split: Split) -> None:
        """The `model` is on its device already, and trains on this `split`."""
        self._model, self._batches, self._split = model, batches, split
        self._is_on_host = model.ops.device.type == "cpu"

    def training(self, epoch: int, skip: int, seeds: Iterator[int]) -> Iterator[tuple[Any, float]]:
        """Each step's batch, with the share of the epoch that came before."""
        resident = self._resident
        steps = self._batches.epoch(self._split, epoch, skip, resident.index if resident else None)
        return self._uploaded(
            (resident.stage(batch) if resident else self._stage(batch, seed), done)
            for (batch, done), seed in zip(steps, seeds, strict=False)
        )

    def validation(self, split: Split) -> Iterator[Any]:
        """The batches of a split that is not trained on."""
        staged = ((self._stage(batch, None), done) for batch, done in self._batches.epoch(split, 0))
        return (batch for batch, _ in self._uploaded(staged))

    def _stage(self, batch: Batch, seed: int | None) -> Upload:
        return self._model.ops.stage(self._model.prepare(batch, seed))

    def _uploaded(self, staged: Iterable[tuple[Upload, float]]) -> Iterator[tuple[Any, float]]:
        return (
            (upload(), done) for upload, done in (staged if self._is_on_host else ahead(staged))
        )

    @cached_property
    def _resident(self) -> "ResidentInputs | None":
        if self._is_on_host or not self._model.PREPARES_ROWS:
            return None
        ops, most = self._model.ops, MOST_RESIDENT_BYTES
        if ops.device.type == "cuda":
            most = min(most, torch.cuda.get_device_properties(ops.device).total_memory // 4)
        whole = self._batches.whole(self._split, most)
        return None if whole is None else ResidentInputs(ops, self._model.prepare(whole, 0))


class ResidentInputs:
    """The inputs of all rows, which stay on the device. A step uploads only its rows' numbers."""

    def __init__(self, ops: TorchOps, prepared: Batch) -> None:
        self._ops, self._inputs = ops, ops.put(prepared.inputs)
        self._lengths = {
            name: bags.lists.lengths
            for name, bags in prepared.inputs.items()
            if isinstance(bags, BagsOfWords)
        }
        self.index = prepared.with_inputs({"rows": np.arange(len(prepared.keys))})

    def stage(self, batch: Batch) -> Upload:
        """As `TorchOps.stage`, for some groups of `index`. They get their own inputs."""
        rows, upload = batch.inputs["rows"], self._ops.stage(batch)
        sizes = {name: int(lengths[rows].sum()) for name, lengths in self._lengths.items()}
        return lambda: self._filled(upload(), sizes)

    def _filled(self, batch: Batch, sizes: dict[str, int]) -> Batch:
        rows = batch.inputs["rows"]
        return batch.with_inputs(
            {
                name: self._bags(every, rows, sizes[name])
                if name in sizes
                else self._ops.take(every, rows)
                for name, every in self._inputs.items()
            }
        )

    def _bags(self, bags: Any, rows: Any, size: int) -> BagsOfWords:
        """The bags of some rows, which have `size` entries in all."""
        ops: Any = self._ops
        starts = ops.take(bags.offsets, rows)
        offsets: Any = functional.pad((ops.take(bags.offsets[1:], rows) - starts).cumsum(0), (1, 0))
        entries = ops.arange(size) + ops.take(starts - offsets[:-1], ops.owners(offsets, size))
        return BagsOfWords(offsets, ops.take(bags.ids, entries), ops.take(bags.counts, entries))
