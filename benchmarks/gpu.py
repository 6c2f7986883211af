"""Training steps on a GPU and on the same machine's CPU, on the workload of `benchmarks.scale`.

Needs neither Ray, Spark nor MLflow.
"""

import tempfile

import numpy as np
import pyarrow as pa
import torch

from benchmarks import workload
from benchmarks.harness import Table, timed
from scaleda.dataset.label_files import LabelFiles
from scaleda.dataset.splits import EVERYTHING
from scaleda.inputs.columns import Columns
from scaleda.integrations.resources import Resources
from scaleda.storage.location import Location
from scaleda.training.batches import WorkerBatches
from scaleda.training.distributed import Communicator
from scaleda.training.loop import Trainer
from scaleda.workflows.fit import PreparedFit
from scaleda.workflows.shard import shard_table

ITEMS = 400_000


def items_per_second(dataset, device, batch_items, hidden):
    """Of whole epochs, with reading and the optimiser, and of the encoder's two passes alone."""
    settings = {"epochs": 4, "validation": 0, "batch_items": batch_items, "hidden": hidden}
    job = PreparedFit.prepare("logistic-lda", dataset, LabelFiles(), settings, Resources()).job
    trainer = Trainer(job, comm := Communicator(device))
    batch, _ = next(WorkerBatches(job, comm).epoch(EVERYTHING, 0))
    gradient = torch.randn(len(batch.keys), workload.TOPICS, device=device)
    steps = ITEMS // len(batch.keys)

    def bare():
        for _ in range(steps):
            with torch.autocast(device, torch.bfloat16, enabled=device == "cuda"):
                logits = trainer.model.encoder(batch, 0).logits
            logits.backward(gradient)
        trainer.model.zero_grad()
        return float(logits.detach().sum())  # which waits for the GPU

    rounds = [[timed(work)[0] for work in (trainer.train_epoch, bare)] for _ in range(4)]
    whole, alone = np.median(rounds[1:], 0)  # the first warms up
    return ITEMS / whole, steps * len(batch.keys) / alone


def main():
    if not torch.cuda.is_available():
        print("Skipped: there is no GPU.")
        return
    print(
        f"{torch.cuda.get_device_name()}, {torch.get_num_threads()} CPU threads, "
        f"PyTorch {torch.__version__}\n"
    )
    columns = "CPU, items/s", "GPU, items/s", "Ratio", "Of the bare encoder, %"
    table = Table("Items in a step", *columns, digits=(0, 0, 1, 0))
    for kind, named in workload.COLUMNS.items():
        with tempfile.TemporaryDirectory() as folder:
            rows = pa.concat_tables(workload.tables(kind, ITEMS))
            dataset = shard_table(rows, Columns(**named), Location.of(folder))
            for size in (2_560, 32_768):
                (cpu, _), (gpu, bare) = (
                    items_per_second(dataset, device, size, workload.HIDDEN[kind])
                    for device in ("cpu", "cuda")
                )
                table.add(f"{kind}, {size:,}", cpu, gpu, gpu / cpu, 100 * gpu / bare)
    table.print()


if __name__ == "__main__":
    main()
