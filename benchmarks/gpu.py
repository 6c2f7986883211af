"""Training steps on a GPU and on the same machine's CPU, on random vectors of the Twitter shape.

Needs neither Ray, Spark nor MLflow.
"""

import tempfile
import time

import numpy as np
import pyarrow as pa
import torch

from scaleda.data.columns import Columns
from scaleda.data.labels import LabelFiles
from scaleda.data.storage import Location
from scaleda.engines.resources import Resources
from scaleda.pipeline.fit import Fit
from scaleda.pipeline.shard import shard_table
from scaleda.training.loop import Trainer
from scaleda.training.ranks import Ranks

ITEMS, GROUPS, TOPICS, LENGTH = 400_000, 10_000, 300, 300


def generate(folder):
    random = np.random.default_rng(0)
    groups = random.integers(GROUPS, size=ITEMS)
    vectors = random.standard_normal((ITEMS, LENGTH), np.float32)
    table = {"group": groups, "label": pa.array(groups % TOPICS), "vector": vectors}
    return shard_table(
        table, Columns(vector="vector", group="group", label="label"), Location.of(folder)
    )


def items_per_second(dataset, device, batch_items):
    """Whole epochs, with reading and the optimiser; the first, which warms up, is left out."""
    settings = {"epochs": 4, "validation": 0, "batch_items": batch_items}
    job, ends = Fit.prepare("logistic-lda", dataset, LabelFiles(), settings, Resources()).job, []
    Trainer(
        job, Ranks(device), lambda progress: progress.metrics and ends.append(time.perf_counter())
    ).run()
    return ITEMS / np.median(np.diff(ends))


def main():
    if not torch.cuda.is_available():
        print("Skipped: there is no GPU.")
        return
    print(
        f"{torch.cuda.get_device_name()}, {torch.get_num_threads()} CPU threads, "
        f"PyTorch {torch.__version__}\n"
    )
    print("| Items in a step | CPU, items/s | GPU, items/s | Ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        dataset = generate(folder)
        for batch_items in (2_560, 32_768):
            cpu, gpu = (
                items_per_second(dataset, device, batch_items) for device in ("cpu", "cuda")
            )
            print(f"| {batch_items:,} | {cpu:,.0f} | {gpu:,.0f} | {gpu / cpu:.1f} |", flush=True)


if __name__ == "__main__":
    main()
