"""What a step costs each of several real processes, and the accuracy of large steps."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from itertools import islice
from unittest import mock

import numpy as np
import pyarrow as pa
import torch.distributed as dist

import scaleda
from benchmarks import workload
from benchmarks.harness import Table, percent, race
from benchmarks.scale import steps
from scaleda.dataset.splits import EVERYTHING
from scaleda.training import shared_memory
from scaleda.training.distributed import Communicator, ProcessGroup

COSTS, COUNTS, SHARE = "A worker's step", (2, 4, 8, 16), 4096  # the items of a worker in a step
ITEMS, MOST = 1_000_000, 64
_trainers = {}  # of a worker's process


def costs(bench):
    """Workers exchange as between machines. They share this one's cores, so CPU time is counted.

    A first process trains alone in turn with them, on steps of the size that 64 would take.
    """
    columns = "CPU, ms", "Alone, ms", "Sent, MB", "Exchanges", "Busiest share"
    table, task = Table(COSTS, *columns, digits=(1, 1, 2, 0, 2)), steps.job(bench, "texts", ITEMS)
    with _processes(bench, 1) as single:
        single(_prepare, _with_steps(task, MOST), "alone")
        for count in COUNTS:
            with _processes(bench, count) as on:
                on(_prepare, _with_steps(task, count), "apart")
                rounds = [(np.mean(on(_costs), 0), single(_costs)[0][0]) for _ in range(3)]
            own, alone = (np.median(each, 0) for each in zip(*rounds, strict=True))
            table.add(str(count), own[0], alone, *own[1:], _busiest(task, count))
    table.add(str(MOST), None, None, None, None, _busiest(task, MOST))
    return [table]


def two(bench):
    """By the clock, with a core for each. With no exchange they train apart, which is the limit."""
    ratios = "On one machine", "As on two", "With no exchange"
    table = Table("Two workers", "1 worker, items/s", *ratios, digits=(0, 2, 2, 2))
    ways = "alone", "together", "apart"
    with _processes(bench, 2) as on:
        for kind in workload.COLUMNS:
            for way in ways:
                on(_prepare, steps.job(bench, kind), way)
            contestants = {"one": partial(on, _epoch, "alone", count=1)}
            contestants |= {way: partial(on, _epoch, way) for way in ways}
            one, both, together, apart = (seconds for seconds, _ in race(contestants).values())
            table.add(kind, steps.ITEMS / one, one / together, one / apart, 2 * one / both)
    return [table]


def large_steps(bench):
    """In one process, since a step holds the same groups however many workers divide it."""
    table = Table(
        "Large steps", "Items in a step", "Epochs", "Groups", "Items", digits=(0, 0, 1, 1)
    )
    names = {"author_id": "author", "title": "text", "author_label": "author_topic"}
    names |= {"paper_label": "item_topic"}
    authors = [rows.rename(columns=names) for rows in bench.frames("authors")]
    tweets = [
        pa.concat_tables(workload.tables("texts", items, seed)).to_pandas()
        for items, seed in ((4_000_000, 0), (400_000, 1))
    ]
    for name, (train, test), form, sizes, seeds in (
        ("authors, n-grams", authors, {"ngrams": True}, (32_768, MOST * SHARE), bench.seeds),
        ("authors, word vectors", authors, {"ngrams": False}, (32_768, MOST * SHARE), bench.seeds),
        ("workload", tweets, {"ngrams": False, "epochs": 4}, (MOST * SHARE,), [0]),
    ):
        for seed in seeds:
            given = form | {"validation": 0, "seed": seed}
            for size in (None, *sizes):
                model = scaleda.LogisticLDA(**given, **{"batch_items": size} if size else {})
                model.fit(train, text="text", group="author", label="author_topic")
                settings = model._model.manifest.settings
                given["epochs"] = settings["epochs"]
                row = f"{name}, {size:,}" if size else f"{name}, default"
                table.add(row, settings["batch_items"], given["epochs"], *_accuracies(model, test))
    return [table]


def _accuracies(model, test):
    result, labels = model.assign(test), test.groupby("author").author_topic.first()
    groups = result.groups.label.to_numpy() == labels[result.groups.group_id].to_numpy()
    return percent(groups), percent(result.items.topic == test.item_topic)


def _with_steps(task, workers):
    return replace(task, settings=task.settings.model_copy(update={"batch_items": SHARE * workers}))


def _busiest(task, workers):
    """How many times the mean share of a step the largest one is, which all others wait for."""
    plan = _with_steps(task, workers).plan(EVERYTHING)
    shares = [
        [step.share(rank, workers)["work"].sum() for rank in range(workers)]
        for epoch in range(5)
        for step in islice(plan.steps(0, epoch), 2)
    ]
    return np.max(shares, 1).sum() / np.mean(shares, 1).sum()


@contextmanager
def _processes(bench, size):
    meeting, spawn = bench.path().as_uri(), multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        pools = [
            stack.enter_context(ProcessPoolExecutor(1, spawn, _join, (meeting, rank, size)))
            for rank in range(size)
        ]
        yield lambda *task, count=size: [
            f.result() for f in [p.submit(*task) for p in pools[:count]]
        ]


def _join(meeting, rank, size):
    dist.init_process_group("gloo", meeting, rank=rank, world_size=size)


def _prepare(task, way):
    with mock.patch.object(shared_memory, "is_possible", return_value=way == "together"):
        comm = Communicator() if way == "alone" else Communicator.current()
    _trainers[way] = steps.trainer(task, comm)


def _epoch(way):
    _trainers[way].train_epoch()


def _costs():
    """For `SHARE` items: this process's CPU ms, the MB that it sends, and its exchanges.

    Bringing the tables up to date is left out, since it comes once in an epoch of any length.
    """
    (trainer,), sent, exchange = _trainers.values(), [], ProcessGroup.all_to_all

    def counted(comm, rows, lengths, received):
        sent.append(rows.nbytes * (1 - lengths[comm.rank] / max(1, len(rows))))
        return exchange(comm, rows, lengths, received)

    before, start = trainer._state.step, time.process_time()
    with (
        mock.patch.object(ProcessGroup, "all_to_all", counted),
        mock.patch.object(trainer._optimiser, "synchronise"),
    ):
        trainer.train_epoch()
    seconds, shares = time.process_time() - start, ITEMS / SHARE / trainer._comm.size
    return (
        1000 * seconds / shares,
        sum(sent) / shares / 1e6,
        len(sent) / (trainer._state.step - before),
    )
