"""Two real processes over gloo, against one on the same global batches."""

from dataclasses import replace
from functools import partial
from itertools import islice
from unittest import mock

import numpy as np
import pyarrow as pa
import pytest
import torch

from scaleda.dataset.splits import EVERYTHING
from scaleda.ops.torch.tensors import TorchOps
from scaleda.ops.word_table import WordTable
from scaleda.storage.location import Location
from scaleda.training import tables
from scaleda.training.batches import WorkerBatches
from scaleda.training.checkpoint import Checkpoint
from scaleda.training.distributed import Communicator
from scaleda.training.loop import Trainer
from scaleda.training.tables import table_exchange
from tests.corpora import CORPORA, REVIEWS, tweets
from tests.support import make_dataset, on_device, prepare, whole_gradient
from tests.workers import as_on_two_machines, train, train_until


def gradients(job):
    """Of the first few steps. A table's is the sum of the terms that each worker would apply."""
    comm = Communicator.current()
    trainer, found = Trainer(job, comm), []
    own = [module for module in trainer.model.modules() if isinstance(module, WordTable)]
    for batch, _ in islice(WorkerBatches(job, comm).epoch(EVERYTHING, 0), 4):
        gradient = trainer.gradient(on_device(trainer.model, batch), progress=0.9)
        found += [part.numpy().copy() for part in (gradient.loss, *gradient.dense)]
        for table, terms in zip(own, gradient.tables, strict=True):
            found.append(comm.all_reduce_sum(whole_gradient(comm.ops, table, terms)).numpy())
    return found


def few_labels(table):
    labels = [
        t if int(a[1:]) < 6 else None
        for a, t in zip(*table.select(["author", "topic"]).to_pydict().values(), strict=True)
    ]
    return table.append_column("rare", pa.array(labels))


@pytest.mark.parametrize(
    ("model", "corpus", "labels", "settings"),
    [
        *(("logistic-lda", corpus, {"label": "topic"}, {}) for corpus in CORPORA),
        *(("logistic-lda", corpus, {}, {"topics": 4}) for corpus in CORPORA),
        (
            "logistic-lda",
            "documents",
            {"label": "topic"},
            {"loss": "variational", "hidden": [8], "dropout": 0.3},
        ),
        ("logistic-lda", "tweets", {"label": "rare", "item_label": "own_topic"}, {}),
        ("logistic-lda", "tweets", {"label": "topic"}, {"batch_items": 4}),  # a worker gets nothing
        ("logistic-lda", "documents", {"label": "topic"}, {"items": "words"}),
        ("logistic-lda", "tweets", {"label": "rare"}, {"ngrams": True}),
        ("logistic-lda", "reviews", {"label": "tags"}, {}),
        ("logistic-lda", "reviews", {"label": "rating"}, {"batch_items": 1}),
        ("lda", "documents", {}, {"topics": 4}),
        ("lda", "tweets", {"label": "rare"}, {}),
        ("gsm", "documents", {}, {"normalisation": "batch"}),
        ("tam", "tweets", {"label": "rare"}, {}),
        ("tam", "reviews", {"label": "tags"}, {}),
        ("tam", "reviews", {"label": "rating"}, {"batch_items": 1}),
    ],
    ids=str,
)
def test_two_workers_give_the_gradient_of_one(
    model, corpus, labels, settings, on_two_workers, tmp_path
):
    make, columns = CORPORA.get(corpus, REVIEWS)
    table = few_labels(make()) if "group" in columns else make()
    job = prepare(
        make_dataset(table, tmp_path, shards=3, **columns, **labels), model, **settings
    ).job
    alone = gradients(job)
    assert any(np.abs(part).max() > 1e-5 for part in alone if part.size > 1)
    for work, share in ((gradients, 1e-4), (partial(as_on_two_machines, gradients), 2e-2)):
        for expected, actual, other in zip(alone, *on_two_workers(work, job), strict=True):
            tolerance = 1e-6 + share * np.abs(expected).max(initial=0)  # rows travel in 16 bits
            np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=tolerance)
            np.testing.assert_array_equal(actual, other)


def test_steps_and_workers_with_no_label_train_on(on_two_workers, tmp_path):
    """5% of the groups are labelled, and a step holds about three."""
    dataset = make_dataset(
        few_labels(tweets()), tmp_path, text="text", group="author", label="rare"
    )
    job = prepare(dataset, epochs=2, batch_items=24, validation=0.3, refit=False).job
    (position, weights), (other_position, others) = on_two_workers(train, job)
    assert position == other_position
    assert np.isfinite([value for epoch in position.history for value in epoch.values()]).all()
    np.testing.assert_equal(weights, others)
    np.testing.assert_equal(weights, on_two_workers(train, job)[0][1])


def rows_after_the_second_worker_writes(job):
    comm = Communicator.current()
    rows = table_exchange(WordTable(3, 2).to(comm.ops), comm).table.weight
    if comm.rank:
        rows += 1
    comm.all_reduce_sum(torch.zeros(1))
    return rows.sum().item()


def test_only_workers_on_one_machine_share_rows(on_two_workers):
    work = rows_after_the_second_worker_writes
    assert on_two_workers(work, None) == [6, 6]
    assert on_two_workers(partial(as_on_two_machines, work), None) == [0, 6]


@pytest.mark.parametrize(
    ("model", "corpus", "settings"),
    [
        ("logistic-lda", "tweets", {"batch_items": 8, "word_dimensions": 8}),  # some get nothing
        ("logistic-lda", "documents", {"hidden": [8], "refit": False}),  # two tables
        ("tam", "tweets", {}),
    ],
    ids=str,
)
def test_shared_tables_and_owned_rows_learn_the_same(
    model, corpus, settings, on_two_workers, tmp_path
):
    make, columns = CORPORA[corpus]
    dataset = make_dataset(make(), tmp_path, **columns, label="topic")
    job = prepare(dataset, model, epochs=2, validation=0.2, **settings).job
    (_, shared), _ = on_two_workers(train, job)
    (_, owned), (_, other) = on_two_workers(partial(as_on_two_machines, train_in_32_bits), job)
    np.testing.assert_equal(owned, other)
    for name, value in shared.items():
        np.testing.assert_allclose(owned[name], value, atol=1e-3)


@pytest.mark.parametrize("settings", [{"word_dimensions": 8, "batch_items": 8}, {"ngrams": True}])
def test_workers_that_copy_the_table_as_gpus_do_learn_the_same(settings, on_two_workers, tmp_path):
    dataset = make_dataset(tweets(), tmp_path, text="text", group="author", label="topic")
    job = prepare(dataset, epochs=2, validation=0.2, dropout=0, **settings).job
    _, alone = train(job)
    (_, copied), (_, other) = on_two_workers(train_as_on_gpus, job)
    np.testing.assert_equal(copied, other)
    for name, value in alone.items():
        np.testing.assert_allclose(copied[name], value, atol=1e-3)


def train_as_on_gpus(job):
    with (
        mock.patch("scaleda.training.distributed.torch_backend", TorchOps),
        mock.patch("scaleda.training.optimiser.table_exchange", tables.CopiedTable),
    ):
        return train_in_32_bits(job)


def train_in_32_bits(job):
    with mock.patch.multiple(tables, ROW_TYPE=torch.float32, GRADIENT_TYPE=torch.float32):
        return train(job)


stop_in_the_second_epoch = partial(train_until, epochs=1.4)


def test_workers_that_own_rows_resume_exactly(on_two_workers, tmp_path):
    dataset = make_dataset(tweets(), tmp_path, text="text", group="author", label="topic")
    job = prepare(dataset, epochs=3, batch_items=100, word_dimensions=8, checkpoint_seconds=0).job
    (_, expected), _ = on_two_workers(partial(as_on_two_machines, train), job)
    job = replace(job, checkpoint=Location.of(tmp_path / "checkpoint"))
    on_two_workers(partial(as_on_two_machines, stop_in_the_second_epoch), job)
    assert Checkpoint.read(job.checkpoint).state.step_in_epoch > 0
    for _, weights in on_two_workers(partial(as_on_two_machines, train), job):
        np.testing.assert_equal(weights, expected)


one_epoch = partial(train_until, epochs=1)


@pytest.mark.parametrize("first", [1, 2])
def test_a_run_resumes_with_another_number_of_workers(first, on_two_workers, tmp_path):
    dataset = make_dataset(tweets(), tmp_path, text="text", group="author", label="topic")
    job = prepare(dataset, epochs=3, batch_items=200, word_dimensions=8).job
    position, expected = train(job)
    job = replace(job, checkpoint=Location.of(tmp_path / "checkpoint"))
    runners = {1: lambda work, job: work(job), 2: lambda *task: on_two_workers(*task)[0]}
    runners[first](one_epoch, job)
    assert Checkpoint.read(job.checkpoint).state.epoch == 1
    resumed, weights = runners[3 - first](train, job)
    assert resumed.step == position.step
    for name, value in expected.items():
        np.testing.assert_allclose(weights[name], value, atol=1e-3)
