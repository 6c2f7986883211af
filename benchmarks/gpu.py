"""Training steps on a GPU and on the same machine's CPU, on the workload of `benchmarks.scale`.

Needs neither Ray, Spark nor MLflow.
"""

import tempfile
import time

import numpy as np
import pyarrow as pa
import torch

from benchmarks import workload
from scaleda.dataset.label_files import LabelFiles
from scaleda.inputs.columns import Columns
from scaleda.integrations.resources import Resources
from scaleda.storage.location import Location
from scaleda.training.distributed import Communicator
from scaleda.training.loop import Trainer
from scaleda.workflows.fit import PreparedFit
from scaleda.workflows.shard import shard_table

ITEMS = 400_000


def items_per_second(dataset, device, batch_items, hidden):
    """Whole epochs, with reading and the optimiser; the first, which warms up, is left out."""
    settings = {"epochs": 4, "validation": 0, "batch_items": batch_items, "hidden": hidden}
    job, ends = (
        PreparedFit.prepare("logistic-lda", dataset, LabelFiles(), settings, Resources()).job,
        [],
    )
    Trainer(
        job,
        Communicator(device),
        lambda progress: progress.metrics and ends.append(time.perf_counter()),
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
    for kind, columns in workload.COLUMNS.items():
        with tempfile.TemporaryDirectory() as folder:
            rows = pa.concat_tables(workload.tables(kind, ITEMS))
            dataset = shard_table(rows, Columns(**columns), Location.of(folder))
            for size in (2_560, 32_768):
                cpu, gpu = (
                    items_per_second(dataset, device, size, workload.HIDDEN[kind])
                    for device in ("cpu", "cuda")
                )
                print(
                    f"| {kind}, {size:,} | {cpu:,.0f} | {gpu:,.0f} | {gpu / cpu:.1f} |", flush=True
                )


if __name__ == "__main__":
    main()
