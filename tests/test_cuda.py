"""CUDA against the CPU. These need neither Ray, Spark nor MLflow."""

from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.distributed as dist

import scaleda
from scaleda.dataset.splits import EVERYTHING
from scaleda.models.logistic_lda.updates import batched
from scaleda.training.batches import WorkerBatches
from scaleda.training.distributed import Communicator
from scaleda.training.loop import Trainer
from scaleda.training.optimiser import Optimiser
from scaleda.training.tables import OwnedRows
from tests.corpora import CORPORA
from tests.models.paper import CASES, check_against_paper
from tests.support import assert_same_scores, flags, read_scores, write
from tests.trainings import TRAININGS, job_of

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(params=TRAININGS, ids=str)
def job(request, tmp_path):
    return job_of(request.param, tmp_path)


def first_gradient(job, comm):
    batch, _ = next(WorkerBatches(job, Communicator()).epoch(EVERYTHING, 0))
    gradient = Trainer(job, comm).gradient(batch, 0.5)
    tables = [rows[np.argsort(ids)] for ids, rows in (t.summed() for t in gradient.tables)]
    return torch.cat([part.cpu().ravel() for part in (*gradient.dense, *tables)])


@pytest.mark.parametrize("case", CASES)
def test_updates_follow_the_paper(case):
    check_against_paper(batched, "cuda", **CASES[case])


def test_in_float32_the_gradient_is_the_cpus(job, monkeypatch):
    monkeypatch.setattr(torch, "autocast", lambda *arguments, **keywords: nullcontext())
    on_cpu, on_gpu = first_gradient(job, Communicator()), first_gradient(job, Communicator("cuda"))
    assert (on_gpu - on_cpu).norm() <= 1e-3 * on_cpu.norm()


def test_a_step_never_waits_for_the_host(job):
    comm = Communicator("cuda")
    trainer = Trainer(job, comm)
    optimiser = Optimiser(trainer.model, job.settings, comm)
    batch, _ = next(WorkerBatches(job, comm).epoch(EVERYTHING, 0))
    torch.cuda.set_sync_debug_mode("error")
    try:
        gradient = trainer.gradient(batch, 0.5)
        is_finite = gradient.is_finite()
        optimiser.update(gradient, step=1, scale=1)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert is_finite


def test_nccl_takes_every_exchange(job, tmp_path, monkeypatch):
    alone = first_gradient(job, Communicator("cuda"))
    monkeypatch.setattr("scaleda.training.optimiser.table_exchange", OwnedRows)
    dist.init_process_group("nccl", (tmp_path / "meeting").as_uri(), rank=0, world_size=1)
    try:
        comm = Communicator.current("cuda")
        assert (first_gradient(job, comm) - alone).norm() <= 0.05 * alone.norm()
        short = job.settings.model_copy(update={"epochs": 1, "validation": 0.2})
        assert Trainer(replace(job, settings=short), comm).run().state.is_finished
    finally:
        dist.destroy_process_group()


@pytest.mark.parametrize(
    ("name", "corpus"), [*(("logistic-lda", corpus) for corpus in CORPORA), ("tam", "documents")]
)
def test_a_model_trained_on_the_gpu_scores_alike_on_both(name, corpus, cli, tmp_path):
    make, columns = CORPORA[corpus]
    train = write(make(), tmp_path / "train.parquet")
    test, model = write(make(seed=1), tmp_path / "test.parquet"), tmp_path / "model"
    cli("train", name, train, *flags(**columns, label="topic", out=model), "--gpu", "--no-track")
    cli("score", model, test, "--out", tmp_path / "cpu")
    cli("score", model, test, "--out", tmp_path / "gpu", "--gpu")
    assert_same_scores(
        read_scores(tmp_path / "cpu", "groups"), read_scores(tmp_path / "gpu", "groups")
    )
    assert scaleda.load(model).evaluate(make(seed=1))["groups"]["accuracy"] > 0.95
