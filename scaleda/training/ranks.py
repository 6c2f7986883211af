"""The workers of one run, and the few things that they do together."""

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn

from scaleda.data.ragged import Array
from scaleda.models.tensors import to_tensor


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

    def widen(self, ids: Array, rows: Tensor) -> tuple[Array, Tensor]:
        """Spread one worker's rows of a word table over the union of all workers' words."""
        return ids, rows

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

    def widen(self, ids: Array, rows: Tensor) -> tuple[Array, Tensor]:
        longest = torch.tensor([len(ids)])
        dist.all_reduce(longest, dist.ReduceOp.MAX, self._hosts)
        mine = torch.full((max(1, int(longest)),), -1, dtype=torch.int32)
        mine[: len(ids)] = torch.from_numpy(ids)
        everyones = [torch.empty_like(mine) for _ in range(self.size)]
        dist.all_gather(everyones, mine, self._hosts)
        gathered = np.sort(torch.cat(everyones).numpy())
        union = gathered[np.diff(gathered, prepend=-1) > 0].astype(np.int64)
        places = to_tensor(union.searchsorted(ids), rows.device)
        return union, rows.new_zeros(len(union), rows.shape[1]).index_copy_(0, places, rows)

    def agree(self, model: nn.Module) -> None:
        state = {name: value.to(self.device) for name, value in model.state_dict().items()}
        for value in state.values():
            dist.broadcast(value, src=0)
        model.load_state_dict(state)
