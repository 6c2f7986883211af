"""The workers of one run, and the few things that they do together."""

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn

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
        sizes = torch.zeros(2, self.size, dtype=torch.int64)
        sizes[:, self.rank] = torch.tensor([len(gradient.words), len(gradient.rows)])
        dist.all_reduce(sizes, group=self._hosts)
        term_counts, row_counts = sizes.tolist()
        sources = gradient.sources + sum(row_counts[: self.rank])
        mine = np.stack(
            [gradient.words, sources, gradient.weights.view(np.int32)], 1, dtype=np.int32
        )
        terms = self._join(torch.from_numpy(mine), term_counts, self._hosts).numpy()
        rows = self._join(gradient.rows, row_counts, None)
        return TableGradient(terms[:, 0], terms[:, 1], terms[:, 2].view(np.float32), rows)

    def _join(self, mine: Tensor, lengths: list[int], group: dist.ProcessGroup | None) -> Tensor:
        """By broadcasts, which need no padding and, unlike gloo's all-gather, make no copies."""
        joined = mine.new_empty(sum(lengths), mine.shape[1])
        parts = torch.split(joined, lengths)
        parts[self.rank].copy_(mine)
        sent = [dist.broadcast(p, rank, group, True) for rank, p in enumerate(parts) if len(p)]
        for work in filter(None, sent):
            work.wait()
        return joined

    def agree(self, model: nn.Module) -> None:
        state = {name: value.to(self.device) for name, value in model.state_dict().items()}
        for value in state.values():
            dist.broadcast(value, src=0)
        model.load_state_dict(state)
