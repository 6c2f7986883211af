"""A model of more workers, from the measured costs of one step. Nothing here was run."""

import math

from benchmarks.harness import Table
from benchmarks.scale.steps import BATCH_ITEMS

BYTES_PER_SECOND, LATENCY = 10e9 / 8, 100e-6  # assumed: 10 Gbit/s a worker, and 0.1 ms a hop
ITEMS = 1e9
LARGE_BATCH = 1 << 15  # the default from 256,000 authors up


def step_seconds(costs, workers):
    """Ring collectives with no overlap. All but the summed gradient grows with the batch."""
    scale, others = LARGE_BATCH / BATCH_ITEMS, (workers - 1) / workers
    compute = scale * (costs["Divided, ms"] / workers + costs["Repeated, ms"]) / 1000
    sent = others * (scale * costs["Gathered, MB"] + 2 * costs["Summed, MB"]) * 1e6
    hops = 4 * math.log2(workers) + (4 if costs["Gathered, MB"] else 2) * (workers - 1)
    return compute + sent / BYTES_PER_SECOND + hops * LATENCY


def table(costs):
    made = Table("Projection", "Items/s", "Times 1 worker", "Hours for 10⁹ items", digits=(0, 1, 2))
    for kind, each in costs.items():
        for workers in (1, 8, 64):
            seconds = step_seconds(each, workers)
            rate, lead = LARGE_BATCH / seconds, step_seconds(each, 1) / seconds
            made.add(f"{kind}, {workers}", rate, lead, ITEMS / rate / 3600)
    return made
