"""A GPU against the CPU. Each test runs on a simulated one, and on a real one if there is one.

They need neither Ray, Spark nor MLflow.
"""

from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.distributed as dist

import scaleda
from scaleda.dataset.splits import EVERYTHING
from scaleda.estimators import saved_model
from scaleda.ops.torch import torch_backend
from scaleda.ops.word_table import WordTable
from scaleda.training.batches import WorkerBatches
from scaleda.training.distributed import Communicator
from scaleda.training.loop import Trainer
from scaleda.training.tables import CopiedTable
from tests.corpora import CORPORA, tweets
from tests.stored.pin import FORMS, PINNED, new_rows
from tests.stored.test_pinned import assert_pinned_answers
from tests.support import (
    assert_same_scores,
    flags,
    make_dataset,
    on_device,
    prepare,
    read_scores,
    whole_gradient,
    write,
)
from tests.trainings import TRAININGS, job_of

each_training = pytest.mark.parametrize("training", TRAININGS, ids=str)


@pytest.fixture(params=["resident", "streamed"])
def feed(request, monkeypatch):
    if request.param == "streamed":
        monkeypatch.setattr("scaleda.training.feed.MOST_RESIDENT_BYTES", 0)
    return request.param


@contextmanager
def refusing_to_wait(gpu):
    """CUDA's own check, which also sees the waits inside an operation."""
    if gpu.name == "cuda":
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        if gpu.name == "cuda":
            torch.cuda.set_sync_debug_mode("default")


def without_dropout(job):
    """A CPU draws other masks than a GPU. Words are dropped alike on both."""
    shares = {"dropout", "vector_dropout", "topic_dropout"} & vars(job.model_settings).keys()
    return replace(
        job, model_settings=job.model_settings.model_copy(update=dict.fromkeys(shares, 0))
    )


def first_gradient(job, comm):
    trainer = Trainer(job, comm)
    (batch, _), *_ = trainer.steps()
    gradient = trainer.gradient(batch, 0.5)
    tables = [module for module in trainer.model.modules() if isinstance(module, WordTable)]
    whole = [whole_gradient(comm.ops, *pair) for pair in zip(tables, gradient.tables, strict=True)]
    return torch.cat([part.cpu().ravel() for part in (gradient.loss, *gradient.dense, *whole)])


def test_every_kind_of_round_trip_is_counted(gpu):
    with gpu.counting() as counts:
        values = torch.ones(3).to(gpu.name)
        found = values.sum().item(), values[values > 0], values.nonzero(), values.unique()
        found[1].cpu()
    assert counts == {"uploads": 1, "bytes": 12, "waits": 4, "downloads": 1}
    with pytest.raises(RuntimeError, match="device"):
        values + torch.ones(3)


@each_training
def test_in_float32_the_gradient_is_the_cpus(training, gpu, feed, tmp_path, monkeypatch):
    monkeypatch.setattr(torch_backend(gpu.name), "has_bfloat16", False)
    job = without_dropout(job_of(training, tmp_path))
    on_cpu, on_gpu = (first_gradient(job, Communicator(name)) for name in ("cpu", gpu.name))
    assert (on_gpu - on_cpu)[1:].norm() <= 1e-3 * on_cpu[1:].norm()
    torch.testing.assert_close(on_gpu[0], on_cpu[0], atol=1e-4, rtol=1e-4)


@each_training
def test_a_step_is_one_upload_and_never_waits(training, gpu, feed, tmp_path):
    trainer = Trainer(job_of(training, tmp_path, batch_items=200), Communicator(gpu.name))
    steps = trainer.steps()
    trainer.step(*next(steps))
    with gpu.counting() as counts, refusing_to_wait(gpu):
        trainer.step(*next(steps))
    assert counts.pop("bytes")
    assert counts == {"uploads": 1}


@each_training
def test_a_validation_batch_is_one_upload_and_never_waits(training, gpu, tmp_path):
    job = job_of(training, tmp_path)
    model = Trainer(job, Communicator(gpu.name)).model.train(False)
    batch, _ = next(WorkerBatches(job, Communicator()).epoch(EVERYTHING, 0))
    with torch.no_grad(), gpu.counting() as counts:
        model.validation_sums(on_device(model, batch, None))
    assert counts.pop("bytes")
    assert counts == {"uploads": 1}


@pytest.mark.parametrize("corpus", CORPORA)
def test_a_dataset_that_fits_is_uploaded_once(corpus, gpu, tmp_path, monkeypatch):
    """A step of 8 items holds only a sample of the largest groups."""
    make, columns = CORPORA[corpus]
    dataset = make_dataset(make(12), tmp_path, shards=3, **columns, label="topic")
    settings = {"validation": 0, "dropout": 0, "word_dropout": 0, "group_label": "main"}
    job, found = prepare(dataset, batch_items=8, **settings).job, []
    for most in (2**30, 0):
        monkeypatch.setattr("scaleda.training.feed.MOST_RESIDENT_BYTES", most)
        trainer = Trainer(job, Communicator(gpu.name))
        trainer.train_epoch()
        with gpu.counting() as counts:
            found.append((trainer.train_epoch(), counts))
    (loss, resident), (same_loss, streamed) = found
    assert loss == pytest.approx(same_loss, rel=1e-2, abs=1e-4)
    assert resident["uploads"] == streamed["uploads"]
    assert resident["bytes"] < 0.8 * streamed["bytes"]


@pytest.mark.parametrize("form", FORMS)
def test_scoring_gives_the_pinned_answers_with_one_upload_and_one_download(form, gpu):
    model = scaleda.load(PINNED / form / "model").set_params(gpu=True)
    assert_pinned_answers(model, form, 1e-4)
    with gpu.counting() as counts:
        model.assign(new_rows(form), words=True)
    assert counts.pop("bytes")
    assert counts == {"uploads": 1, "downloads": 1}


@pytest.mark.parametrize("form", ["word_vectors", "pooled", "lda_texts", "tam_classes"])
def test_a_group_that_fills_several_blocks_scores_alike(form, gpu, cli, tmp_path, monkeypatch):
    monkeypatch.setattr("scaleda.dataset.shard_writer.BLOCK_BYTES", 600)
    rows = write(tweets(1, size=20), tmp_path / "rows.parquet")
    for device, asked in (("cpu", ()), ("gpu", ["--gpu"])):
        cli("score", PINNED / form / "model", rows, "--out", tmp_path / device, *asked)
    for table in ("groups", "items"):
        assert_same_scores(*(read_scores(tmp_path / d, table) for d in ("cpu", "gpu")), 1e-4)


def test_tam_takes_a_step_with_no_labelled_word(gpu, tmp_path):
    job = job_of(("tam", "tweets", {"label": "topic"}, {}), tmp_path)
    trainer = Trainer(job, Communicator(gpu.name))
    batch, _ = next(WorkerBatches(job, Communicator()).epoch(EVERYTHING, 0))
    for share in (replace(batch, labels=np.full(len(batch), -1)), batch.take(np.zeros(0, int))):
        assert trainer.gradient(on_device(trainer.model, share), 0.5).is_finite()


@pytest.mark.parametrize(
    ("name", "corpus"), [*(("logistic-lda", corpus) for corpus in CORPORA), ("lda", "documents")]
)
def test_a_model_trained_on_the_gpu_scores_alike_on_both(name, corpus, gpu, cli, tmp_path):
    make, columns = CORPORA[corpus]
    train = write(make(), tmp_path / "train.parquet")
    test, model = write(make(seed=1), tmp_path / "test.parquet"), tmp_path / "model"
    named = flags(**columns, label="topic", out=model)
    cli(
        "train",
        name,
        train,
        *named,
        "epochs=4",
        "folds=0",
        "refit=false",
        "batch_items=200",
        "validation=0.2",
        "--gpu",
        "--no-track",
    )
    cli("score", model, test, "--out", tmp_path / "cpu")
    cli("score", model, test, "--out", tmp_path / "gpu", "--gpu")
    assert_same_scores(*(read_scores(tmp_path / d, "groups") for d in ("cpu", "gpu")), 1e-4)
    assert scaleda.load(model).evaluate(make(seed=1))["groups"]["accuracy"] > 0.95


@pytest.mark.parametrize("command", ["score", "nightly", "evaluate", "distill"])
def test_every_command_that_scores_uses_the_gpu(command, gpu, cli, tmp_path, monkeypatch):
    monkeypatch.setattr("scaleda.threads.thread_count", lambda: 1)  # which is the one counted
    rows, out = write(tweets(24), tmp_path / "rows.parquet"), ["--out", tmp_path / "out"]
    options = {
        "score": out,
        "nightly": [*out, "--no-track"],
        "evaluate": [],
        "distill": [*out, "--no-track", "epochs=1", "folds=0"],
    }
    with gpu.counting() as counts:
        cli(command, PINNED / "word_vectors/model", rows, *options[command], "--gpu")
    assert counts["downloads"]


def test_group_memory_and_edited_topics_score_alike(gpu, cli, tmp_path):
    model = scaleda.LogisticLDA(4).fit(tweets(), text="text", group="author", id="id")
    model.merge_topics("t0", "t1").save(tmp_path / "model")
    for device, asked in (("cpu", ()), ("gpu", ["--gpu"])):
        for day in (1, 2):
            rows = write(tweets(8, seed=day), tmp_path / f"{day}.parquet")
            night = (
                "--out",
                tmp_path / device,
                "--date",
                f"2026-01-0{day}",
                "--no-track",
                "--checks=off",
            )
            said = cli("nightly", tmp_path / "model", rows, *night, *asked).err
    assert "8 groups were remembered" in said
    nights = (read_scores(tmp_path / d / "date=2026-01-02", "items") for d in ("cpu", "gpu"))
    assert_same_scores(*nights, 1e-4)


def test_a_model_goes_back_to_numpy_for_the_cpu(gpu):
    model = scaleda.load(PINNED / "pooled/model")
    rows = new_rows("pooled")
    on_gpu = model.set_params(gpu=True).transform(rows)
    np.testing.assert_allclose(model.set_params(gpu=False).transform(rows), on_gpu, atol=1e-5)
    assert all(isinstance(w, np.ndarray) for w in saved_model(model).scorer.state_dict().values())


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@each_training
def test_nccl_takes_every_exchange(training, tmp_path, monkeypatch):
    job = job_of(training, tmp_path)
    alone = first_gradient(job, Communicator("cuda"))
    monkeypatch.setattr("scaleda.training.optimiser.table_exchange", CopiedTable)
    dist.init_process_group("nccl", (tmp_path / "meeting").as_uri(), rank=0, world_size=1)
    try:
        comm = Communicator.current("cuda")
        assert (first_gradient(job, comm) - alone).norm() <= 0.05 * alone.norm()
        short = job.settings.model_copy(update={"epochs": 1, "validation": 0.2})
        assert Trainer(replace(job, settings=short), comm).run().state.is_finished
    finally:
        dist.destroy_process_group()
