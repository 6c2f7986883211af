"""The fused per-group updates against the literal ones in PyTorch, on the same threads."""

import statistics
import time

import numpy as np
import torch

from scaleda.arrays.ragged import offsets_from_lengths
from scaleda.ops.base import Groups
from scaleda.ops.torch import torch_backend

ITERATIONS, OPS = 20, torch_backend("cpu")
SHAPES = {"documents": (20, 256, 150), "authors": (300, 256, 40)}  # K, groups, mean items a group


def literal(logits, groups, iterations):
    """The paper's three updates, each one tensor operation over the whole batch."""
    owners, weights = OPS.owners(groups.offsets, len(logits)), groups.weights[:, None]
    alpha, weight = groups.prior, groups.label_weight
    items, label = logits.softmax(1), torch.full_like(alpha, 1 / alpha.shape[1])
    for iteration in range(iterations):
        a = (alpha + weight * label).index_add(0, owners, weights * items)
        if iteration < iterations - 1:
            psi = a.digamma()
            items = (logits + psi.index_select(0, owners)).softmax(1)
            label = (weight * psi).softmax(1)
    return a


def workload(topics, count, mean_size):
    random = np.random.default_rng(0)
    offsets = offsets_from_lengths(random.geometric(1 / mean_size, count))
    logits = torch.from_numpy(2 * random.standard_normal((offsets[-1], topics), np.float32))
    ones = torch.ones(len(logits)), torch.ones(count, topics), torch.ones(count)
    return logits, Groups(torch.from_numpy(offsets), *ones, label_weight=1)


def seconds(form, logits, groups, backward):
    logits = logits.detach().requires_grad_(backward)
    start = time.perf_counter()
    a = form(logits, groups, ITERATIONS)
    if backward:
        a[:, 0].log().sum().backward()
    return time.perf_counter() - start


def main():
    print("| K | Items | Threads | Pass | Literal, ms | Fused, ms | Ratio |\n" + "|---" * 7 + "|")
    for shape in SHAPES.values():
        logits, groups = workload(*shape)
        torch.testing.assert_close(
            OPS.update_groups(logits, groups, ITERATIONS),
            literal(logits, groups, ITERATIONS),
            rtol=1e-3,
            atol=1e-3,
        )
        for threads in (1, 2):
            torch.set_num_threads(threads)
            for backward in (False, True):
                runs = [
                    [seconds(f, logits, groups, backward) for f in (literal, OPS.update_groups)]
                    for _ in range(12)
                ]
                slow, fast = (
                    1000 * statistics.median(times[1:]) for times in zip(*runs, strict=True)
                )
                name = "with backward" if backward else "forward"
                cells = [shape[0], f"{len(logits):,}", threads, name]
                cells += [f"{figure:.1f}" for figure in (slow, fast, slow / fast)]
                print("|", " | ".join(map(str, cells)), "|")


if __name__ == "__main__":
    main()
