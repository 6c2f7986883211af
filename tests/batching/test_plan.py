from itertools import combinations_with_replacement

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scaleda.batching.loader import BatchLoader
from scaleda.batching.plan import BatchPlan, Step
from scaleda.dataset import shard_writer
from scaleda.dataset.splits import EVERYTHING, Split
from tests.corpora import tweets
from tests.support import make_dataset, prepare

COLUMNS = {"text": "text", "group": "author", "id": "id", "label": "topic"}


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return make_dataset(tweets(200), tmp_path_factory.mktemp("plan"), shards=11, **COLUMNS)


def keys(steps):
    return [key for step in steps for key in step.groups["key"].tolist()]


@settings(derandomize=True, database=None, deadline=None, max_examples=30)
@given(budget=st.integers(1, 500), workers=st.integers(1, 9), seed=st.integers(0, 99))
def test_each_group_comes_once_within_the_budget_for_any_workers(dataset, budget, workers, seed):
    steps = list(BatchPlan(dataset, EVERYTHING, budget, "rows").steps(seed, epoch=0))
    assert len(keys(steps)) == len(set(keys(steps))) == 200
    for step in steps:
        assert 0 < step.groups["cost"].sum() <= budget
        shares = [step.share(rank, workers) for rank in range(workers)]
        assert np.array_equal(np.concatenate(shares), step.groups)
        fair = step.groups["cost"].sum() / workers + step.groups["cost"].max()
        assert max(share["cost"].sum() for share in shares) <= fair


def test_sequences_come_once_in_steps_of_similar_length_that_workers_share_evenly(dataset):
    steps = list(BatchPlan(dataset, EVERYTHING, 60, "rows", max_words=500).steps(0, 0))
    assert len(keys(steps)) == len(set(keys(steps))) == 200
    lengths = [step.groups["work"] for step in steps]
    assert np.mean([work.std() for work in lengths]) < np.concatenate(lengths).std() / 3
    assert not np.all(np.diff([work.mean() for work in lengths[:8]]) >= 0)
    for step, work in zip(steps, lengths, strict=True):
        assert abs(2 * step.share(0, 2)["work"].sum() - work.sum()) <= work.max()


def test_the_order_follows_seed_and_epoch(dataset):
    def order(seed, epoch):
        return keys(BatchPlan(dataset, EVERYTHING, 50, "rows").steps(seed, epoch))

    assert order(0, 0) == order(0, 0)
    assert len({tuple(order(*pair)) for pair in [(0, 0), (0, 1), (1, 0)]}) == 3


def test_parts_divide_the_groups(dataset):
    low, high = (
        set(keys(BatchPlan(dataset, part, 50, "rows").steps(0, 0)))
        for part in (Split(high=0.3), Split(low=0.3))
    )
    assert not low & high
    assert len(low | high) == 200
    assert 40 < len(low) < 80


def test_a_group_over_the_budget_is_sampled_and_reweighted(tmp_path, monkeypatch):
    monkeypatch.setattr(shard_writer, "BLOCK_BYTES", 2000)
    table = pa.table(
        {
            "g": ["a"] * 400 + ["b"] * 3,
            "t": [f"w{n}" for n in range(403)],
            "l": ["x"] * 400 + ["y"] * 3,
        }
    )
    dataset = make_dataset(table, tmp_path, text="t", group="g", label="l")
    source = prepare(dataset).job.source
    steps = BatchPlan(dataset, EVERYTHING, 50, "rows").steps(0, 0)
    batches = sorted(
        (BatchLoader(source).load(step, step.groups, 50, seed=0) for step in steps),
        key=lambda b: len(b.keys),
    )
    assert [len(set(batch.words.values)) for batch in batches] == [3, 50]
    assert [batch.weights.sum() for batch in batches] == [3, 400]


@settings(deadline=None)
@given(st.lists(st.integers(1, 50), max_size=7), st.integers(1, 4))
def test_no_other_stretches_leave_the_busiest_worker_less(work, workers):
    step = Step(frozenset(), np.array(work, [("work", "i8")]), 0)
    shares = [step.share(rank, workers)["work"] for rank in range(workers)]
    assert np.concatenate(shares).tolist() == work
    others = combinations_with_replacement(range(len(work) + 1), workers - 1)
    assert max(map(sum, shares)) == min(max(map(sum, np.split(work, list(c)))) for c in others)
