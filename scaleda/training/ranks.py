"""The workers of one run, and the few things that they do together."""

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn import functional

from scaleda.models.word_table import TableGradient


class Ranks:
    """This process alone. Inside a process group, `Ranks.current()` gives all of its workers."""

    def __init__(self, device: torch.device | str = "cpu") -> None:
        self.device = torch.device(device)
        self.rank, self.size = 0, 1

    @staticmethod
    def current(device: torch.device | str = "cpu") -> "Ranks":
        return (
            _ProcessGroup(device)
            if dist.is_available() and dist.is_initialized()
            else Ranks(device)
        )

    def total(self, tensor: Tensor) -> Tensor:
        """The sum over all workers, with no gradient."""
        return tensor.detach()

    def add_up(self, tensors: list[Tensor]) -> list[Tensor]:
        """`total` of many float32 tensors in one exchange."""
        return tensors

    def gather(self, gradient: TableGradient) -> TableGradient:
        """The terms of all workers. They are dense tensors, since NCCL takes no sparse ones."""
        return gradient

    def agree(self, model: nn.Module) -> None:
        """Give every worker the first one's weights."""


class _ProcessGroup(Ranks):
    def __init__(self, device: torch.device | str) -> None:
        super().__init__(device)
        self.rank, self.size = dist.get_rank(), dist.get_world_size()
        # Word ids are known on the host. Gathering them there spares a wait for the GPU.
        self._hosts = None if dist.get_backend() == "gloo" else dist.new_group(backend="gloo")

    def total(self, tensor: Tensor) -> Tensor:
        summed = tensor.detach().clone()
        dist.all_reduce(summed)
        return summed

    def add_up(self, tensors: list[Tensor]) -> list[Tensor]:
        flat = torch.cat([tensor.reshape(-1) for tensor in tensors])
        dist.all_reduce(flat)
        pieces = torch.split(flat, [tensor.numel() for tensor in tensors])
        return [piece.view(tensor.shape) for piece, tensor in zip(pieces, tensors, strict=True)]

    def gather(self, gradient: TableGradient) -> TableGradient:
        most = torch.tensor([max(1, len(gradient.words)), max(1, len(gradient.rows))])
        dist.all_reduce(most, dist.ReduceOp.MAX, self._hosts)
        most_terms, most_rows = most.tolist()
        sources = gradient.sources + self.rank * most_rows
        terms = np.full((3, most_terms), -1, np.int32)
        terms[:, : len(sources)] = gradient.words, sources, gradient.weights.view(np.int32)
        gathered = self._all(torch.from_numpy(terms), self._hosts).numpy()
        words, sources, weights = gathered.reshape(self.size, 3, -1).swapaxes(0, 1)
        rows = functional.pad(gradient.rows, (0, 0, 0, most_rows - len(gradient.rows)))
        is_real = words >= 0
        return TableGradient(
            words[is_real],
            sources[is_real].astype(np.int64),
            weights[is_real].view(np.float32),
            self._all(rows, None),
        )

    def _all(self, mine: Tensor, group: dist.ProcessGroup | None) -> Tensor:
        everyones = mine.new_empty(self.size * len(mine), mine.shape[1])
        dist.all_gather_into_tensor(everyones, mine, group)
        return everyones

    def agree(self, model: nn.Module) -> None:
        state = {name: value.to(self.device) for name, value in model.state_dict().items()}
        for value in state.values():
            dist.broadcast(value, src=0)
        model.load_state_dict(state)
