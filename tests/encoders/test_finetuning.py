"""Fine-tuning, on tiny networks. `make test-embedders` installs their libraries."""

from unittest import mock

import numpy as np
import pytest
import torch

import scaleda
from scaleda.arrays.ragged import Ragged
from scaleda.dataset.label_files import LabelFiles
from scaleda.encoders.pretrained.embedder import Embedder
from scaleda.engine import Engine
from scaleda.estimators.base import saved_model
from scaleda.recipes.plan import make_plan
from scaleda.training.distributed import Communicator
from scaleda.training.loop import Trainer
from scaleda.training.optimiser import Optimiser
from tests.corpora import documents, tweets
from tests.encoders.networks import save_images, save_sentences
from tests.encoders.test_pretrained import PINS, pictures
from tests.support import flags, make_dataset, write
from tests.workers import train_in_small_buckets

pytest.importorskip("sentence_transformers")
TWEETS = {"text": "text", "group": "author", "id": "id", "label": "topic"}


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return save_sentences(tmp_path_factory.mktemp("sentences"))


def finetuning_job(tiny, folder, **settings):
    dataset = make_dataset(tweets(24), folder, shards=2, **TWEETS)
    given = {"embedder": tiny, "finetune": True, "finetune_learning_rate": 0.01} | settings
    return make_plan("logistic-lda", dataset, LabelFiles(), given, Engine()).fine_tuning.job


def test_a_random_network_learns_the_topics_through_the_groups(tiny, tmp_path):
    """With `word_dimensions=0` the model has nothing but the network to go by."""
    settings = {
        "embedder": tiny,
        "word_dimensions": 0,
        "hidden": [],
        "finetune_learning_rate": 0.01,
    }
    frozen, tuned = (
        scaleda.LogisticLDA(finetune=on, finetune_epochs=12, **settings).fit(tweets(), **TWEETS)
        for on in (False, True)
    )
    tuned.save(tmp_path)
    new = tweets(seed=1, purity=0.3)
    alone = new["text"].to_pylist(), new["own_topic"]
    assert scaleda.load(tmp_path).score(*alone) > max(0.9, frozen.score(*alone) + 0.05)
    assert tuned.validation_["method"] == "validation"  # a fold would hold rows that it has learned


def test_images_are_fine_tuned_too(tmp_path):
    name = save_images(tmp_path)
    model = scaleda.LogisticLDA(
        embedder=name, finetune=True, finetune_learning_rate=0.003, finetune_items=6
    )
    tuned = saved_model(model.fit(pictures(16), **PINS, label="pattern")).embedders["image"]
    rows = pictures(2, seed=1)
    before, after = (
        np.stack(e.embed(rows, "cpu").tolist()) for e in (Embedder.fetch(name, "image"), tuned)
    )
    assert abs(before - after).max() > 0.1


@pytest.mark.parametrize("rows", [40, 3], ids=["shared steps", "a worker gets nothing"])
def test_two_workers_reach_the_loss_of_one(rows, tiny, on_two_workers, tmp_path):
    job = finetuning_job(tiny, tmp_path, finetune_items=rows, finetune_epochs=2)
    alone, _ = train_in_small_buckets(job)
    (state, first), (_, second) = on_two_workers(train_in_small_buckets, job)
    losses = [[epoch["loss"] for epoch in each.history] for each in (alone, state)]
    assert losses[0][1] < losses[0][0]
    np.testing.assert_allclose(*losses, rtol=2e-3)
    np.testing.assert_equal(first, second)


def test_gradients_are_sent_while_the_backward_pass_runs(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr("scaleda.training.buckets.BUCKET_BYTES", 2000)
    comm, events = Communicator(), []
    trainer = Trainer(finetuning_job(tiny, tmp_path, finetune_epochs=1), comm)
    first_layer = next(p for p in trainer.model.pretrained["text"].parameters() if p.requires_grad)
    first_layer.register_hook(lambda _: events.append("first layer"))
    comm.start_all_reduce = lambda tensors: events.append("sent") or (lambda: tensors)
    trainer.run()
    assert events.index("first layer") >= 3


def test_a_large_group_keeps_few_activations_and_gets_the_same_gradient(tiny):
    texts, results = Ragged.from_bytes(tweets(60)["text"].combine_chunks()), []
    for held in (10**6, 400):
        network, saved = Embedder.fetch(tiny, "text").load(), []
        with (
            mock.patch.object(type(network), "HELD_COST", held),
            torch.autograd.graph.saved_tensors_hooks(
                lambda t, s=saved: s.append(t.numel()) or t, lambda t: t
            ),
        ):
            loss = (
                network(Communicator().ops.upload(list(network.chunks(texts))), len(texts))[:, 0]
                .square()
                .sum()
            )
        loss.backward()
        results.append((sum(saved), [p.grad for p in network.parameters() if p.grad is not None]))
    (whole, expected), (cached, actual) = results
    assert cached < whole / 5
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)


def test_an_interrupted_command_resumes_to_the_same_model(tiny, cli, tmp_path, monkeypatch):
    rows = write(tweets(24), tmp_path / "rows.parquet")
    command = ["train", "logistic-lda", rows, *flags(**TWEETS), f"embedder={tiny}", "finetune=true"]
    command += ["epochs=3", "checkpoint_seconds=0", "--no-track", "--out"]
    cli(*command, tmp_path / "unbroken")
    update, allowed = Optimiser.update, iter(range(9))

    def dying(*arguments, **keywords):
        if next(allowed, None) is None:
            raise OSError("the machine is lost")
        update(*arguments, **keywords)

    with monkeypatch.context() as patch:
        patch.setattr(Optimiser, "update", dying)
        cli(*command, tmp_path / "resumed", status=2)
    said = cli(*command, tmp_path / "resumed").err
    assert "Fine-tuning epoch 1/3" not in said
    assert "Fine-tuning epoch 3/3" in said
    first, second = (saved_model(tmp_path / name) for name in ("unbroken", "resumed"))
    assert first.manifest.checksums == second.manifest.checksums


def test_it_needs_a_network_and_labels(tiny):
    with pytest.raises(scaleda.ScaledaError, match="Name one with embedder=NAME"):
        scaleda.LogisticLDA(finetune=True).fit(tweets(8), **TWEETS)
    with pytest.raises(scaleda.ScaledaError, match="needs labels"):
        scaleda.LogisticLDA(3, embedder=tiny, finetune=True).fit(documents(20), text="text")
