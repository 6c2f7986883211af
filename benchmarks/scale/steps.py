"""Training steps on the workload: beside the bare encoder, on two workers, and by vocabulary."""

import multiprocessing
import statistics
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import islice, pairwise
from unittest import mock

import torch
import torch.distributed as dist
from torch import nn

from benchmarks import workload
from benchmarks.harness import Table, race, timed
from scaleda.dataset.label_files import LabelFiles
from scaleda.dataset.splits import EVERYTHING
from scaleda.inputs.columns import Columns
from scaleda.integrations.resources import Resources
from scaleda.storage.location import Location
from scaleda.training import shared_memory
from scaleda.training.allocator import keep_freed_memory
from scaleda.training.batches import WorkerBatches
from scaleda.training.distributed import Communicator
from scaleda.training.loop import Trainer
from scaleda.training.optimiser import Optimiser
from scaleda.workflows.fit import PreparedFit
from scaleda.workflows.shard import FileTables, shard

LIMIT, WORKERS, COSTS = "A step on vectors", "Two workers", "Costs of a step"
ITEMS, ROUNDS = 400_000, 3
BATCH_ITEMS = 12_800  # the default for 4,000,000 items of 100,000 authors
_trainers = {}  # of a worker's process


def job(bench, kind, **settings):
    rows = workload.write(bench.kept(f"{kind}-{ITEMS}"), kind, ITEMS)
    tables = FileTables([str(rows)], Columns(**workload.COLUMNS[kind]))
    dataset = shard(tables, Location.of(bench.kept(f"{kind}-{ITEMS}-dataset")))
    settings = {"batch_items": BATCH_ITEMS, "validation": 0, "epochs": 100} | settings
    settings["hidden"] = workload.HIDDEN[kind]
    return PreparedFit.prepare("logistic-lda", dataset, LabelFiles(), settings, Resources()).job


def trainer(job, comm):
    """Warmed up. Word vectors are random, since their SVD is start-up and changes no step."""
    keep_freed_memory()  # as commands and workers do
    with mock.patch("scaleda.encoders.words.learn_word_vectors", _random_vectors):
        made = Trainer(job, comm)
    made.train_epoch()
    return made


def _random_vectors(sample, vocabulary, width, seed):
    return torch.randn(len(vocabulary), width).numpy() * 0.2


def limit(bench):
    """Whole epochs from the shards, beside a batch that lies ready and a gradient that is given."""
    task = job(bench, "vectors")
    whole = trainer(task, Communicator())
    batch, _ = next(WorkerBatches(task, Communicator()).epoch(EVERYTHING, 0))
    vectors, steps = torch.from_numpy(batch.vectors), ITEMS // len(batch.keys)
    gradient = torch.randn(len(vectors), workload.TOPICS)

    def passes(forward):
        return lambda: [forward().backward(gradient) for _ in range(steps)]

    def stock(dropout):
        widths = workload.LENGTH, *task.model_settings.hidden, workload.TOPICS
        layers = [
            m for n in pairwise(widths) for m in (nn.Dropout(dropout), nn.Linear(*n), nn.ReLU())
        ]
        network = nn.Sequential(*layers[:-1])
        return passes(lambda: network(vectors))

    def own():
        passes(lambda: whole.model.encoder(batch, 0).logits)()
        whole.model.zero_grad()

    contestants = {
        "Whole step": whole.train_epoch,
        "The encoder alone": own,
        "As torch.nn layers": stock(task.model_settings.dropout),
        "As torch.nn layers, no dropout": stock(0.0),
    }
    rates = {
        row: (ITEMS if row == "Whole step" else steps * len(vectors)) / seconds
        for row, (seconds, _) in race(contestants, ROUNDS).items()
    }
    table = Table(LIMIT, "Items/s", "The whole step's share, %", digits=0)
    for row, rate in rates.items():
        table.add(row, rate, 100 * rates["Whole step"] / rate)
    return [table]


def workers(bench):
    """With copies, workers exchange as between machines. With no exchange, they train apart."""
    ratios = "Ratio", "With copies", "With no exchange"
    table = Table(WORKERS, "1 worker, items/s", "2 workers", *ratios, digits=(0, 0, 2, 2, 2))
    costs = Table(
        COSTS, "Divided, ms", "Repeated, ms", "Gathered, MB", "Summed, MB", digits=(1, 1, 2, 2)
    )
    with _two_processes(bench) as on:
        for kind in workload.COLUMNS:
            on(2, _prepare, job(bench, kind))
            contestants = {
                "one": lambda: on(1, _epoch, "alone"),
                "two": lambda: on(2, _epoch, "together"),
                "copies": lambda: on(2, _epoch, "copies"),
                "apart": lambda: on(2, _epoch, "alone"),
            }
            one, two, copies, apart = (seconds for seconds, _ in race(contestants, ROUNDS).values())
            table.add(kind, ITEMS / one, ITEMS / two, one / two, one / copies, 2 * one / apart)
            costs.add(kind, *on(1, _times)[0], *on(2, _traffic)[0])
    return [table, costs]


def vocabulary(bench):
    """The same batches, with ever more words in the table that no batch holds."""
    table = Table("Words in the table", "ms a step", "Gathered, MB", "Summed, MB", digits=(1, 2, 2))
    task = job(bench, "texts", vocabulary_size=50_000)
    with _two_processes(bench) as on:
        for size in (50_000, 200_000, 800_000):
            on(2, _prepare, task, size, ["copies"])
            seconds = race({size: lambda: on(2, _epoch, "copies")}, 3)[size][0]
            table.add(f"{size:,}", 1000 * seconds * BATCH_ITEMS / ITEMS, *on(2, _traffic)[0])
    return [table]


@contextmanager
def _two_processes(bench):
    meeting, spawn = bench.path().as_uri(), multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        pools = [
            stack.enter_context(ProcessPoolExecutor(1, spawn, _join, (meeting, r))) for r in (0, 1)
        ]
        yield lambda count, *task: [f.result() for f in [p.submit(*task) for p in pools[:count]]]


def _join(meeting, rank):
    dist.init_process_group("gloo", meeting, rank=rank, world_size=2)


def _prepare(task, table_rows=0, ways=("alone", "together", "copies")):
    _trainers.clear()
    for way in ways:
        with mock.patch.object(shared_memory, "is_possible", return_value=way == "together"):
            made = _trainers[way] = trainer(
                task, Communicator() if way == "alone" else Communicator.current()
            )
        if table_rows:
            table = made.model.encoder.words.vectors
            grown = type(table)(table_rows, table.weight.shape[1]).weight.normal_(0, 0.2)
            table.weight = grown
            made._move_to_device()


def _epoch(way):
    _trainers[way].train_epoch()


def _times():
    """Milliseconds of a step that workers divide, and of the update that each of them repeats."""
    updates, update = [], Optimiser.update
    with mock.patch.object(
        Optimiser, "update", lambda *a, **k: updates.append(timed(lambda: update(*a, **k))[0])
    ):
        seconds, _ = timed(_trainers["alone"].train_epoch)
    repeated = statistics.mean(updates)
    return 1000 * (seconds / len(updates) - repeated), 1000 * repeated


def _traffic():
    """Megabytes of a step's gathered and summed tensors."""
    made, steps = _trainers["copies"], 10
    with (
        mock.patch.object(dist, "broadcast", wraps=dist.broadcast) as gather,
        mock.patch.object(dist, "all_reduce", wraps=dist.all_reduce) as add,
    ):
        for batch, _ in islice(made._batches.epoch(EVERYTHING, 0), steps):
            made.gradient(batch, 0)
    return [
        sum(call.args[0].nbytes for call in f.call_args_list) / steps / 1e6 for f in (gather, add)
    ]
