"""Training steps on the workload, beside the bare encoder."""

from itertools import pairwise
from unittest import mock

import torch
from torch import nn

from benchmarks import workload
from benchmarks.harness import Table, race
from scaleda.dataset.label_files import LabelFiles
from scaleda.engine import Engine
from scaleda.inputs.columns import Columns
from scaleda.recipes.plan import make_plan
from scaleda.storage.location import Location
from scaleda.training.distributed import Communicator
from scaleda.training.loop import Trainer
from scaleda.workflows.shard import FileTables, shard

LIMIT = "A step on vectors"
ITEMS, ROUNDS = 400_000, 3
BATCH_ITEMS = 12_800  # the default for 4,000,000 items of 100,000 authors


def job(bench, kind, items=ITEMS, **settings):
    rows = workload.write(bench.kept(f"{kind}-{items}"), kind, items)
    tables = FileTables([str(rows)], Columns(**workload.COLUMNS[kind]))
    dataset = shard(tables, Location.of(bench.kept(f"{kind}-{items}-dataset")))
    settings = {"batch_items": BATCH_ITEMS, "validation": 0, "epochs": 100} | settings
    settings["hidden"] = workload.HIDDEN[kind]
    return make_plan("logistic-lda", dataset, LabelFiles(), settings, Engine()).tuner.job


def trainer(job, comm):
    """Warmed up. Word vectors are random, since their SVD is start-up and changes no step."""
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
    batch, _ = next(whole.steps())
    vectors, steps = batch.inputs["vector"], ITEMS // len(batch.keys)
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
        passes(lambda: whole.model.encoder(batch, whole.model.ops.noise(0)).logits)()
        for parameter in whole.model.parameters():
            parameter.grad = None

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
