import numpy as np
import pytest
import scipy.stats
from scipy.stats import binomtest

from scaleda.evaluation.intervals import share_intervals


def intervals(counts, sizes):
    """For (studies, groups) arrays."""
    rows = sizes.sum(1)
    shares = counts.sum(1) / rows
    residuals = np.square(counts - shares[:, None] * sizes).sum(1)
    return share_intervals(shares, rows, np.square(sizes).sum(1), residuals)


@pytest.mark.parametrize("groups", [10, 50, 300])
@pytest.mark.parametrize("size_spread", [0, 1])
@pytest.mark.parametrize(("truth", "correlation"), [(0.3, 0.3), (0.3, 0.8), (0.05, 0.02)])
def test_intervals_cover_the_truth_when_items_of_a_group_are_alike(
    groups, size_spread, truth, correlation
):
    random, strength = np.random.default_rng(0), 1 / correlation - 1
    sizes = np.ceil(30 * random.lognormal(0, size_spread, (2000, groups))).astype(int)
    own = random.beta(truth * strength, (1 - truth) * strength, sizes.shape)
    counts = random.binomial(sizes, own)
    low, high = intervals(counts, sizes)
    assert 0.925 < np.mean((low <= truth) & (truth <= high)) < 0.99
    needed = 2 * 1.96 * np.std(counts.sum(1) / sizes.sum(1))
    assert np.median(high - low) < 1.5 * needed


@pytest.mark.parametrize("hits", [0, 7, 400])
def test_groups_of_one_row_give_the_binomial_interval(hits):
    counts = (np.arange(400) < hits)[None].astype(int)
    found = np.ravel(intervals(counts, np.ones_like(counts)))
    assert found == pytest.approx(binomtest(hits, 400).proportion_ci(), abs=1e-4)


@pytest.mark.parametrize(("count", "size"), [(0, 1), (1, 1), (0, 50), (20, 50), (50, 50)])
def test_the_rows_of_a_single_group_are_a_sample_of_it(count, size):
    found = np.ravel(intervals(np.array([[count]]), np.array([[size]])))
    np.testing.assert_allclose(found, scipy.stats.binomtest(count, size).proportion_ci(), atol=1e-9)
