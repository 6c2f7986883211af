"""A run's state in one safetensors file: weights, the optimiser's state, and a position."""

from dataclasses import dataclass

import safetensors.torch
import torch
from pydantic import BaseModel, ValidationError
from torch import Tensor
from zlib_ng import zlib_ng

from scaleda.artifact.migrations import migrate_tensors
from scaleda.errors import ScaledaError
from scaleda.ops.torch.transfer import separate_tensors
from scaleda.storage.location import Location

FORMAT_VERSION = 3
Weights = dict[str, Tensor]


class TrainingState(BaseModel):
    """How far a run has come. The next batches follow from this and the batch plan."""

    refit: bool = False
    epoch: int = 0
    step_in_epoch: int = 0
    step: int = 0  # within this fit
    earlier_steps: int = 0  # of the fit before
    loss_sum: float = 0.0  # of this epoch
    best_epoch: int | None = None  # counted from 1
    history: list[dict[str, float]] = []  # the metrics of each epoch of the first fit
    is_finished: bool = False


@dataclass(frozen=True)
class Checkpoint:
    """All that a run needs to resume. Its best weights are kept only while there is validation."""

    state: TrainingState
    model: Weights
    optimiser: Weights
    best: Weights  # of the first fit, which never saw the validation groups

    def write(self, location: Location) -> None:
        """Write the checkpoint. A failure leaves the previous one as it was."""
        parts = {"model": self.model, "optimiser": self.optimiser, "best": self.best}
        tensors = separate_tensors(
            {f"{part}/{name}": v for part, weights in parts.items() for name, v in weights.items()}
        )
        metadata = {
            "format_version": str(FORMAT_VERSION),
            "position": self.state.model_dump_json(),
            "crc32": str(_checksum(tensors)),
        }
        with location.atomic_path() as path:
            try:
                safetensors.torch.save_file(tensors, path, metadata)
            except safetensors.SafetensorError as error:
                raise ScaledaError(f"Cannot write the checkpoint {location}: {error}") from None

    @classmethod
    def read(cls, location: Location) -> "Checkpoint":
        """Read a checkpoint of any format version. A damaged one is refused."""
        damaged = ScaledaError(f"The checkpoint {location} is damaged. Delete it to start afresh.")
        try:
            with location.local_copy() as path, safetensors.safe_open(path, "pt") as file:
                metadata = file.metadata() or {}
                tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            if (version := int(metadata["format_version"])) > FORMAT_VERSION:
                raise ScaledaError(
                    f"A newer scaleda wrote the checkpoint {location}. Upgrade scaleda."
                )
            state = TrainingState.model_validate_json(metadata["position"])
        except (safetensors.SafetensorError, KeyError, ValidationError):
            raise damaged from None
        if metadata["crc32"] != str(_checksum(tensors)):
            raise damaged
        parts: dict[str, Weights] = {"model": {}, "optimiser": {}, "best": {}}
        for key, value in migrate_tensors(tensors, version).items():
            part, _, name = key.partition("/")
            parts[part][name] = value
        return cls(state, **parts)


def _checksum(tensors: Weights) -> int:
    crc = 0
    for name in sorted(name for name in tensors if tensors[name].numel()):
        crc = zlib_ng.crc32(tensors[name].reshape(-1).view(torch.uint8).numpy().data, crc)
    return crc
