import numpy as np
import pytest
import scipy.special
import torch

from scaleda.arrays.ragged import offsets_from_lengths
from scaleda.models.logistic_lda.updates import (
    GroupConstants,
    batched,
    cross_entropies,
    digamma,
    update,
    update_and_losses,
)
from scaleda.ops import special
from tests.models.paper import CASES, check_against_paper

both_forms = pytest.mark.parametrize("form", [update, batched])


@both_forms
@pytest.mark.parametrize("case", CASES)
def test_values_and_gradients_follow_the_paper(form, case):
    check_against_paper(form, **CASES[case])


@both_forms
def test_an_item_that_contradicts_its_group_survives_underflow(form):
    """exp(digamma(0.006)) and exp(-200) are both 0 in float32, so e . t is 0 for the last item."""
    logits = torch.tensor([[300.0, 0]] * 5 + [[0, 200]], requires_grad=True)
    groups = GroupConstants.unlabelled(np.array([0, 6]), np.array([1] * 5 + [1e-3]), 2, 0.005, 0)
    a = form(logits, groups, 3)
    a[0, 1].backward()
    torch.testing.assert_close(a, torch.tensor([[5.005, 0.006]]))
    assert logits.grad.isfinite().all()


@both_forms
def test_a_million_items_sum_without_losing_digits(form):
    count = 1_000_000
    logits = torch.tensor([[0.1, 0.9]]).log().repeat(count, 1)
    a = form(logits, GroupConstants.unlabelled(np.array([0, count]), np.ones(count), 2, 1, 0), 1)
    torch.testing.assert_close(a, torch.tensor([[100_001.0, 900_001.0]]), rtol=1e-5, atol=0)


def test_threads_do_not_change_a_bit():
    random = np.random.default_rng(0)
    offsets = offsets_from_lengths(random.geometric(1 / 40, 300))
    groups = GroupConstants.unlabelled(offsets, np.ones(offsets[-1]), 50, 0.5, 1)
    values, results = torch.randn(offsets[-1], 50), []
    for threads in (2, 1):
        torch.set_num_threads(threads)
        logits = values.clone().requires_grad_()
        a = update(logits, groups, 10)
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


def test_the_kernels_item_losses_and_digamma_have_pytorchs_gradient():
    random, offsets = np.random.default_rng(0), np.array([0, 3, 3, 300])
    groups, labels = (
        GroupConstants.unlabelled(offsets, random.random(300), 7, 0.3, 2.0),
        random.integers(7, size=300),
    )
    logits = torch.tensor(5 * random.normal(size=(300, 7)), dtype=torch.float32, requires_grad=True)
    a, losses = update_and_losses(logits, groups, 3, labels)
    results = []
    for psi, each in (
        (digamma(a), losses),
        (batched(logits, groups, 3).digamma(), cross_entropies(logits, labels)),
    ):
        total = psi[:, 0].sum() + each @ torch.linspace(0, 1, 300)
        results.append((psi, each, *torch.autograd.grad(total, logits)))
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)
