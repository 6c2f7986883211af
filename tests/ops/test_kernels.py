"""What only the Numba kernels do."""

import numpy as np
import pytest
import scipy.special
import torch

from scaleda.arrays.ragged import offsets_from_lengths
from scaleda.ops.cpu import special
from scaleda.ops.cpu.ranking import Ranking
from scaleda.ops.cpu.sums import weighted_sums
from scaleda.ops.torch import torch_backend
from tests.models.paper import unlabelled


@pytest.mark.parametrize("width", [1, 3, 4, 15, 16, 63, 64, 77, 300])
def test_weighted_sums_of_any_width_are_a_matrix_product(width):
    random = np.random.default_rng(0)
    first, table = (random.random((rows, width), np.float32) for rows in (3, 9))
    ids, weights = np.array([8, 0, 2, 3, 8]), random.random(5, np.float32)
    rows = weights[:, None] * np.vstack([first, table[3:]])[ids]
    expected = [rows[:4].sum(0), np.zeros(width), rows[4]]
    actual = weighted_sums(np.array([0, 4, 4, 5]), ids, weights, first, table)
    np.testing.assert_allclose(actual, expected, 1e-6)


@pytest.mark.parametrize("top", [1, 3, 40, None])
def test_a_ranking_is_a_stable_sort(top):
    values = np.random.default_rng(0).integers(0, 9, (20, 50)).astype(np.float32) / 8
    order = np.argsort(-values, 1, kind="stable")[:, :top]
    ranking = Ranking.of(values, top)
    np.testing.assert_array_equal(ranking.indices, order)
    np.testing.assert_array_equal(ranking.values, np.take_along_axis(values, order, 1))


def test_threads_do_not_change_a_bit():
    random = np.random.default_rng(0)
    offsets = offsets_from_lengths(random.geometric(1 / 40, 300))
    ops = torch_backend("cpu")
    groups = ops.upload(unlabelled(offsets, np.ones(offsets[-1]), 50, 0.5, 1))
    values, results = torch.randn(offsets[-1], 50), []
    for threads in (2, 1):
        torch.set_num_threads(threads)
        logits = values.clone().requires_grad_()
        a = ops.update_groups(logits, groups, 10)
        a[:, 0].sum().backward()
        assert torch.get_num_threads() == threads
        results.append((a, logits.grad))
    torch.testing.assert_close(*results, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("ours", "reference", "points", "tolerance"),
    [
        (special.exp, np.exp, -np.geomspace(1e-6, 59, 200), 1e-5),
        (special.log, np.log, np.geomspace(1e-9, 1e12, 200), 1e-8),
        (special.digamma, scipy.special.digamma, np.geomspace(1e-6, 1e9, 200), 1e-7),
        (
            special.trigamma,
            lambda x: scipy.special.polygamma(1, x),
            np.geomspace(1e-6, 1e9, 200),
            1e-7,
        ),
    ],
)
def test_special_functions_agree_with_scipy(ours, reference, points, tolerance):
    np.testing.assert_allclose([ours(x) for x in points], reference(points), rtol=tolerance)
