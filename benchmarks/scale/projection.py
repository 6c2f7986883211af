"""A model of more machines, from the measured costs of a worker's step. Nothing here was run."""

import numpy as np

from benchmarks.harness import Table
from benchmarks.scale.workers import COUNTS, MOST, SHARE

BYTES_PER_SECOND, LATENCY = 10e9 / 8, 100e-6  # assumed: 10 Gbit/s a worker, and 0.1 ms an exchange
ITEMS = 1e9


def step_seconds(costs, workers):
    """One core on each machine. Nothing overlaps, and all wait for the largest share.

    Each further worker adds messages, so the CPU time goes on along the line through the measured.
    """
    measured = [costs[str(count)] for count in COUNTS]
    alone = np.mean([each["Alone, ms"] for each in measured]) / 1000
    if workers == 1:
        return alone
    slope, start = np.polyfit(COUNTS, [each["CPU, ms"] / each["Alone, ms"] for each in measured], 1)
    largest, others = measured[-1], (1 - 1 / workers) / (1 - 1 / COUNTS[-1])
    sending = others * largest["Sent, MB"] * 1e6 / BYTES_PER_SECOND
    busiest = np.interp(
        workers, list(map(int, costs)), [c["Busiest share"] for c in costs.values()]
    )
    messages = alone * max(0, slope) * workers + largest["Exchanges"] * LATENCY
    return busiest * (alone * start + sending) + messages


def table(costs):
    made = Table("Projection", "Items/s", "Times 1 worker", "Hours for 10⁹ items", digits=(0, 1, 2))
    for workers in (1, 4, 16, MOST):
        rate = workers * SHARE / step_seconds(costs, workers)
        made.add(str(workers), rate, rate * step_seconds(costs, 1) / SHARE, ITEMS / rate / 3600)
    return made
