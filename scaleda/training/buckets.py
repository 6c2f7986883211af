"""Summing the gradients of a large network over the workers while its backward pass still runs."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from scaleda.training.distributed import Communicator

BUCKET_BYTES = 8 << 20


class GradientBuckets:
    """Sends the parameters' gradients in buckets, from the last layer to the first.

    A bucket goes once it is complete and all before it have gone. All workers thus keep one order,
    even one whose share of a step is empty, which `DistributedDataParallel` does not allow.
    """

    def __init__(self, parameters: list[Tensor], comm: Communicator) -> None:
        self._comm, self._parameters = comm, parameters[::-1]
        numbers = np.cumsum([p.nbytes for p in self._parameters]) // BUCKET_BYTES
        self._buckets = [
            [self._parameters[i] for i in np.flatnonzero(numbers == n)] for n in np.unique(numbers)
        ]
        self._sent: list[Callable[[], list[Tensor]]] = []
        self._unused: set[Tensor] = set()  # such as BERT's pooler, which no bucket may wait for

    def backward(self, loss: Tensor) -> dict[Tensor, Tensor]:
        """Backpropagate `loss`, and return each parameter's gradient summed over the workers."""
        self._unused = set(self._parameters) - _leaves(loss) if self._parameters else set()
        hooks = [p.register_post_accumulate_grad_hook(self._send) for p in self._parameters]  # type: ignore[no-untyped-call]
        loss.backward()  # type: ignore[no-untyped-call]
        for hook in hooks:
            hook.remove()
        self._unused = set(self._parameters)
        self._send(loss)
        summed, self._sent = [gradient for wait in self._sent for gradient in wait()], []
        return dict(zip(self._parameters, summed, strict=True))

    def _send(self, _: Tensor) -> None:
        for bucket in self._buckets[len(self._sent) :]:
            if any(p.grad is None and p not in self._unused for p in bucket):
                return
            self._sent.append(self._comm.start_all_reduce(list(map(pop_gradient, bucket))))


def pop_gradient(parameter: Tensor) -> Tensor:
    """Take a parameter's gradient from it. One that the loss does not depend on has zeros."""
    gradient, parameter.grad = parameter.grad, None
    return torch.zeros_like(parameter) if gradient is None else gradient


def _leaves(loss: Tensor) -> set[Tensor]:
    """The parameters that `loss` depends on."""
    nodes, seen = [loss.grad_fn], set()
    while nodes:
        if (node := nodes.pop()) is not None and node not in seen:
            seen.add(node)
            nodes += [earlier for earlier, _ in node.next_functions]
    return {node.variable for node in seen if hasattr(node, "variable")}
