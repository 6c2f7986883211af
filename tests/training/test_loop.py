from dataclasses import replace

import pyarrow as pa
import pytest
import torch

from scaleda import ScaledaError
from scaleda.arrays.hashing import hash_bytes, split_position
from scaleda.ops.module import as_tensors
from scaleda.ops.word_table import WordTable
from scaleda.storage.location import Location
from scaleda.training.checkpoint import Checkpoint
from scaleda.training.distributed import Communicator
from scaleda.training.loop import Trainer
from scaleda.training.optimiser import Optimiser
from scaleda.training.settings import TrainingSettings
from tests.corpora import tweets
from tests.support import make_dataset, prepare

COLUMNS = {"text": "text", "group": "author", "id": "id", "label": "topic"}
SHORT = {"epochs": 3, "validation": 0.2, "batch_items": 200, "word_dimensions": 8}


@pytest.fixture
def dataset(tmp_path):
    return make_dataset(tweets(), tmp_path, shards=2, **COLUMNS)


def assert_identical(first, second):
    torch.testing.assert_close(first.model, second.model, rtol=0, atol=0)


@pytest.mark.parametrize("refit", [True, False])
@pytest.mark.parametrize("steps", [2, 5, 11])
def test_a_resumed_run_ends_as_an_unbroken_one(steps, refit, dataset, tmp_path, monkeypatch):
    job = prepare(dataset, **SHORT, refit=refit, checkpoint_seconds=0).job
    unbroken = Trainer(job, Communicator()).run()
    job = replace(job, checkpoint=Location.of(tmp_path / "checkpoint"))
    update, allowed = Optimiser.update, iter(range(steps + 6 * refit))

    def dying(*arguments, **keywords):
        if next(allowed, None) is None:
            raise KeyboardInterrupt
        update(*arguments, **keywords)

    with monkeypatch.context() as patch:
        patch.setattr(Optimiser, "update", dying)
        with pytest.raises(KeyboardInterrupt):
            Trainer(job, Communicator()).run()
    assert Checkpoint.read(job.checkpoint).state.step > 0
    resumed = Trainer(job, Communicator()).run()
    assert_identical(resumed, unbroken)
    assert resumed.state == unbroken.state


def test_training_stops_early_and_keeps_the_last_epoch_that_is_near_the_best(dataset, monkeypatch):
    job = prepare(dataset, **SHORT | {"epochs": 9}, patience=2, tolerance=0.05, refit=False).job
    scores, weights = iter([0.5, 0.8, 0.77, 0.7, 0.6, 0.9]), []

    def validation_metrics(model, totals):
        weights.append({name: value.clone() for name, value in model.state_dict().items()})
        return {"score": next(scores)}

    monkeypatch.setattr(type(job.build_model()), "validation_metrics", validation_metrics)
    last = Trainer(job, Communicator()).run()
    assert (len(last.state.history), last.state.best_epoch) == (5, 3)
    torch.testing.assert_close(last.model, weights[2], rtol=0, atol=0)


def test_a_refit_is_a_training_on_all_groups(dataset):
    refitted = Trainer(prepare(dataset, **SHORT).job, Communicator()).run()
    assert refitted.state.best_epoch == SHORT["epochs"]
    assert_identical(
        refitted, Trainer(prepare(dataset, **SHORT | {"validation": 0}).job, Communicator()).run()
    )


def test_nothing_touches_the_holdout_groups(tmp_path):
    table = tweets(200)
    held_out = split_position(hash_bytes(table["author"].combine_chunks())) >= 0.95
    changed = table.to_pandas()
    changed.loc[held_out, ["text", "topic"]] = "orbit secret words", "secret"
    assert held_out.any()
    runs = []
    for name, rows in (("a", table), ("b", pa.Table.from_pandas(changed))):
        (tmp_path / name).mkdir()
        job = prepare(make_dataset(rows, tmp_path / name, **COLUMNS), **SHORT, holdout=True).job
        runs.append(Trainer(job, Communicator()).run())
    assert_identical(*runs)


def test_a_non_finite_loss_stops_the_run_before_the_update(dataset, tmp_path, monkeypatch):
    job = replace(prepare(dataset, **SHORT).job, checkpoint=Location.of(tmp_path / "checkpoint"))
    loss = type(job.build_model()).loss
    monkeypatch.setattr(
        type(job.build_model()),
        "loss",
        lambda *a: loss(*a) * (torch.nan if a[2].progress > 0.5 else 1),
    )
    trainer = Trainer(job, Communicator())
    with pytest.raises(ScaledaError, match="finite in epoch 2"):
        trainer.run()
    for weights in (as_tensors(trainer.model.state_dict()), Checkpoint.read(job.checkpoint).model):
        assert all(value.isfinite().all() for value in weights.values())


def test_a_damaged_checkpoint_is_refused(dataset, tmp_path):
    job = replace(prepare(dataset, **SHORT).job, checkpoint=Location.of(tmp_path / "checkpoint"))
    Trainer(job, Communicator()).run()
    content = job.checkpoint.read()
    for damaged in (content[:-9], content[:-4] + b"oops"):
        job.checkpoint.write(damaged)
        with pytest.raises(ScaledaError, match=r"checkpoint .* is damaged"):
            Trainer(job, Communicator())


def optimiser_of(module, groups=None, **settings):
    module.parameter_groups = lambda: groups or [{"params": list(module.parameters())}]
    return Optimiser(module, TrainingSettings(**settings), Communicator())


@pytest.mark.parametrize("limit", [None, 0.5])
def test_the_dense_update_is_adamw_with_parameter_groups_and_clipping(limit):
    def groups(layer):
        return [{"params": [layer.weight]}, {"params": [layer.bias], "lr": 0.02}]

    ours, theirs = torch.nn.Linear(3, 2), torch.nn.Linear(3, 2)
    theirs.load_state_dict(ours.state_dict())
    optimiser = optimiser_of(
        ours, groups(ours), learning_rate=0.1, weight_decay=0.2, max_gradient_norm=limit
    )
    reference = torch.optim.AdamW(groups(theirs), 0.1, weight_decay=0.2)
    for step, x in enumerate(torch.randn(5, 4, 3), 1):
        optimiser.update(optimiser.gradient(ours(x).square().sum()), step, scale=1)
        reference.zero_grad()
        theirs(x).square().sum().backward()
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), limit or torch.inf)
        reference.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_only_the_words_of_a_step_are_updated():
    table = WordTable(5, 2).to(Communicator().ops)
    optimiser = optimiser_of(table, word_learning_rate=0.5)
    optimiser.update(optimiser.gradient(table(torch.tensor([3, 1])).sum()), 1, scale=1)
    torch.testing.assert_close(table.weight[:, 0], torch.tensor([0, -0.5, 0, -0.5, 0]))


def test_larger_steps_raise_the_learning_rates_that_the_user_leaves_open(tmp_path):
    dataset = make_dataset(tweets(), tmp_path, text="text", group="author", label="topic")
    usual = prepare(dataset).job.settings
    large = prepare(dataset, batch_items=8 * usual.batch_items, learning_rate=0.01).job.settings
    small = prepare(dataset, batch_items=usual.batch_items // 2).job.settings
    assert (large.learning_rate, large.word_learning_rate) == (0.01, 2 * usual.word_learning_rate)
    assert small.word_learning_rate == usual.word_learning_rate
