"""Every operation on every back end, against its definition in float64, with its gradient."""

import numpy as np
import pytest
import torch

from scaleda.arrays.bags import BagsOfWords
from scaleda.arrays.ragged import Ragged, offsets_from_lengths, segment_ids
from scaleda.ops.cpu import CPU
from scaleda.ops.torch import torch_backend
from scaleda.ops.torch.tensors import TorchOps
from scaleda.ops.word_table import TableGradient
from tests.models.paper import CASES, check_against_paper, unlabelled

SIZES = {"no group": [], "empty": [0, 0], "tiny": [1], "mixed": [5, 0, 1, 18], "huge": [30_000, 2]}
WORDS, TOPICS = 11, 5


@pytest.fixture(params=["kernels", "tensors", "cuda"])
def torch_ops(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    if request.param == "kernels":
        return torch_backend("cpu")
    ops = TorchOps("cuda" if request.param == "cuda" else "cpu")
    ops.has_bfloat16 = False
    return ops


class Data:
    """Groups of some sizes, with a word, a weight and logits for each of their N rows."""

    def __init__(self, sizes):
        self._random = np.random.default_rng(0)
        self.offsets = offsets_from_lengths(np.array(sizes, int))
        self.owners, self.groups, self.rows = segment_ids(self.offsets), len(sizes), sum(sizes)
        self.ids = self._random.integers(WORDS - 2, size=self.rows)
        self.weights = 0.5 + self._random.random(self.rows, np.float32)
        self.keys = self._random.integers(2**64, size=self.rows, dtype=np.uint64)
        self.logits, self.table = self.normal(self.rows, TOPICS), self.normal(WORDS, TOPICS)
        self.bags = BagsOfWords.of(Ragged(self.offsets, self.ids))

    def normal(self, *shape):
        return self._random.standard_normal(shape, np.float32)

    def summed(self, rows):
        owners = torch.from_numpy(self.owners)
        return rows.new_zeros(self.groups, *rows.shape[1:]).index_add(0, owners, rows)


def bag(d):
    def definition(table, weights):
        return d.summed(weights[:, None] * table[d.ids])

    def call(ops, table, weights):
        return ops.bag(table, ops.upload(Ragged(d.offsets, d.ids)), weights)

    return (d.table, d.weights), call, definition


def bag_with_first_rows(d):
    def definition(table, first):
        return d.summed(torch.from_numpy(d.weights)[:, None] * torch.cat([first, table[3:]])[d.ids])

    def call(ops, table, first):
        return ops.bag(table, *ops.upload((Ragged(d.offsets, d.ids), d.weights)), first)

    return (d.table, d.normal(3, TOPICS)), call, definition


def dense(d):
    arrays = d.logits, d.table, d.normal(WORDS)
    return arrays, lambda ops, *values: ops.dense(*values), lambda x, w, b: x @ w.T + b


def take(d):
    return (d.table,), lambda ops, table: ops.take(table, ops.upload(d.ids)), lambda t: t[d.ids]


def segment_sum(d):
    def call(ops, rows, weights):
        return ops.segment_sum(rows, ops.upload(d.offsets), weights)

    return (d.logits, d.weights), call, lambda rows, weights: d.summed(weights[:, None] * rows)


def bincount(d):
    def call(ops, weights):
        return ops.bincount(ops.owners(ops.upload(d.offsets), d.rows), weights, d.groups)

    return (d.weights,), call, d.summed


def softmax(d):
    return (30 * d.logits,), lambda ops, x: ops.softmax(x), lambda x: x.softmax(1)


def shifted_softmax(d):
    def call(ops, logits, shifts):
        return ops.shifted_softmax(logits, ops.upload(d.offsets), shifts)

    return (d.logits, d.normal(d.groups, TOPICS)), call, lambda x, s: (x + s[d.owners]).softmax(1)


def sigmoid(d):
    return (30 * d.logits,), lambda ops, x: ops.sigmoid(x), torch.sigmoid


def digamma(d):
    return (np.exp(d.logits),), lambda ops, a: ops.digamma(a), torch.digamma


def update_groups(d):
    def definition(logits):
        psi, weights = logits.new_zeros(d.groups, TOPICS), torch.from_numpy(d.weights)[:, None]
        for _ in range(3):
            counts = d.summed(weights * (logits + psi[d.owners]).softmax(1))
            psi = (a := 0.5 + counts + 1.5 * (1.5 * psi).softmax(1)).digamma()
        return a

    def call(ops, logits):
        groups = unlabelled(d.offsets, d.weights, TOPICS, 0.5, 1.5)
        return ops.update_groups(logits, ops.upload(groups), 3)

    return (d.logits,), call, definition


each_size = pytest.mark.parametrize("size", SIZES)
each_operation = pytest.mark.parametrize(
    "operation",
    [
        *(bag, bag_with_first_rows, dense, take, segment_sum, bincount),
        *(softmax, shifted_softmax, sigmoid, digamma, update_groups),
    ],
)


def assert_close(actual, expected):
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, 1e-4, 1e-4 * np.abs(expected).max(initial=0.1))


def exact(arrays):
    return [torch.tensor(each, dtype=torch.float64, requires_grad=True) for each in arrays]


@each_size
@each_operation
def test_numpy_gives_the_defined_values(operation, size):
    arrays, call, definition = operation(Data(SIZES[size]))
    actual = call(CPU, *arrays)
    assert actual.dtype == np.float32
    assert_close(actual, definition(*exact(arrays)).detach().numpy())


@each_size
@each_operation
def test_pytorch_gives_the_defined_values_and_gradients(torch_ops, operation, size):
    arrays, call, definition = operation(data := Data(SIZES[size]))
    ours, theirs = torch_ops.put(arrays, trainable=True), exact(arrays)
    actual, expected = call(torch_ops, *ours), definition(*theirs)
    with torch.no_grad():
        untaped = call(torch_ops, *ours)
    probe = data.normal(*expected.shape)
    found = actual, untaped, *torch.autograd.grad(actual, ours, torch_ops.upload(probe))
    wanted = expected, expected, *torch.autograd.grad(expected, theirs, exact([probe]))
    for value, reference in zip(torch_ops.download(found), wanted, strict=True):
        assert value.dtype == np.float32
        assert_close(value, reference.detach().numpy())


def check_words(ops, data):
    bags, idf = data.bags, 1 + np.arange(WORDS, dtype=np.float32)
    weights = (1 + np.log(bags.counts)) * idf[bags.ids]
    weights /= np.sqrt(np.bincount(bags.rows, weights**2))[bags.rows]
    assert_close(ops.download(ops.tfidf(*ops.upload((bags, idf)))), weights)

    words, places = ops.download(ops.distinct(ops.upload(data.ids), WORDS))
    assert len(set(words)) == len(words) <= data.rows
    np.testing.assert_array_equal(words[places], data.ids)

    lists = Ragged(offsets_from_lengths(np.arange(WORDS)), np.arange(55, dtype=np.int32))
    numbers, chosen, places = ops.download(ops.choose_lists(*ops.upload((lists, data.ids))))
    np.testing.assert_array_equal(numbers[places], data.ids)
    np.testing.assert_equal(vars(chosen.take(places)), vars(lists.take(data.ids)))


@each_size
def test_numpy_weighs_and_numbers_words(size):
    check_words(CPU, Data(SIZES[size]))


@each_size
def test_pytorch_weighs_and_numbers_words(torch_ops, size):
    check_words(torch_ops, Data(SIZES[size]))


@each_size
def test_adagrad_steps_only_the_words_of_the_gradient(torch_ops, size):
    d = Data(SIZES[size])
    rows, whole = d.normal(d.groups, TOPICS), np.zeros((WORDS, TOPICS))
    np.add.at(whole, d.ids, d.weights[:, None] * rows[d.owners])
    table, squares = torch_ops.put((d.table.copy(), np.ones(WORDS, np.float32)))
    gradient = torch_ops.upload(TableGradient(d.ids, d.owners, d.weights, rows))
    torch_ops.adagrad(table, squares, gradient, 0.3, 0.01)
    expected = 1 + (whole**2).mean(1)
    assert_close(torch_ops.download(squares), expected)
    assert_close(
        torch_ops.download(table), d.table - 0.3 * whole / (expected[:, None] ** 0.5 + 0.01)
    )


@each_size
def test_every_back_end_drops_the_same_words(torch_ops, size):
    d = Data(SIZES[size])
    keys, idf = np.arange(d.groups, dtype=np.uint64) - np.uint64(1), np.ones(WORDS, np.float32)
    matrices = []
    for ops in (torch_ops, torch_backend("cpu")):
        bags = ops.noise(2**32 - 1).drop_words(*ops.upload((d.bags, keys)), 0.5)
        bags, weights = ops.download((bags, ops.tfidf(bags, ops.upload(idf))))
        matrices.append(bags.matrix(weights, WORDS).toarray())
    assert_close(*matrices)
    assert size != "mixed" or 0 < np.count_nonzero(matrices[0]) < len(d.bags.ids)


@pytest.mark.parametrize("relu", [False, True])
def test_dropout_follows_each_rows_key(torch_ops, relu):
    d, noise = Data([2000]), torch_ops.noise(7)
    x, keys = torch_ops.put(d.normal(2000, 50), trainable=True), torch_ops.upload(d.keys)
    y = noise.dropout(x, keys, 0.25, 1, relu)
    (factors,) = torch.autograd.grad(y.sum(), x)
    torch.testing.assert_close(y, x * factors)
    is_live = (x > 0) | (not relu)
    assert factors.unique().tolist() == pytest.approx([0, 4 / 3])
    assert not factors[~is_live].any()
    assert factors[is_live].mean().item() == pytest.approx(1, abs=0.04)
    torch.testing.assert_close(noise.dropout(x[5:], keys[5:], 0.25, 1, relu), y[5:])
    assert not noise.dropout(x, keys, 0.25, 2, relu).equal(y)


def test_a_tree_of_any_arrays_comes_back_as_it_went(torch_ops):
    arrays = [np.arange(6).reshape(2, 3).T, np.ones(3, bool), np.zeros((0, 4), "f"), np.array(2.5)]
    tree = {
        "arrays": arrays,
        "lists": Ragged(np.array([0, 1]), np.ones(1, "i")),
        "other": (1, None),
    }
    uploaded = torch_ops.upload(tree)
    assert {each.device for each in uploaded["arrays"]} == {torch_ops.device}
    back = torch_ops.download(uploaded)
    np.testing.assert_equal(
        back | {"lists": vars(back["lists"])}, tree | {"lists": vars(tree["lists"])}
    )
    assert [each.dtype for each in back["arrays"]] == [each.dtype for each in arrays]


@pytest.mark.parametrize("case", CASES)
def test_the_updates_follow_the_paper(torch_ops, case):
    check_against_paper(torch_ops, **CASES[case])


def test_an_item_that_contradicts_its_group_survives_underflow(torch_ops):
    """exp(digamma(0.006)) and exp(-200) are both 0 in float32, so e . t is 0 for the last item."""
    logits = torch_ops.put(np.array([[300, 0]] * 5 + [[0, 200]], np.float32), trainable=True)
    groups = unlabelled(np.array([0, 6]), np.array([1] * 5 + [1e-3]), 2, 0.005, 0)
    a = torch_ops.update_groups(logits, torch_ops.upload(groups), 3)
    a[0, 1].backward()
    torch.testing.assert_close(a.cpu(), torch.tensor([[5.005, 0.006]]))
    assert logits.grad.isfinite().all()


def test_a_million_items_sum_without_losing_digits(torch_ops):
    logits = np.tile(np.log(np.array([0.1, 0.9], np.float32)), (1_000_000, 1))
    groups = unlabelled(np.array([0, len(logits)]), np.ones(len(logits)), 2, 1, 0)
    for ops in (CPU, torch_ops):
        a = ops.download(ops.update_groups(*ops.upload((logits, groups)), 1))
        np.testing.assert_allclose(a, [[100_001, 900_001]], rtol=1e-5)


@each_size
def test_the_items_losses_are_their_cross_entropies(torch_ops, size):
    d = Data(SIZES[size])
    groups, labels = unlabelled(d.offsets, d.weights, TOPICS, 0.5, 1.5), d.ids % TOPICS
    ours, (theirs,) = torch_ops.put(d.logits, trainable=True), exact([d.logits])
    found = torch_ops.update_with_losses(
        ours, torch_ops.upload(groups), 3, torch_ops.upload(labels)
    )
    wanted = update_groups(d)[2](theirs), -theirs.log_softmax(1)[np.arange(d.rows), labels]
    results = [
        (losses, *torch.autograd.grad(a[:, 0].log().sum() + losses.square().sum(), logits))
        for (a, losses), logits in ((found, ours), (wanted, theirs))
    ]
    for value, reference in zip(torch_ops.download(results[0]), results[1], strict=True):
        assert_close(value, reference.detach().numpy())


def test_only_a_training_step_multiplies_in_16_bits(torch_ops, monkeypatch):
    monkeypatch.setattr(torch_ops, "has_bfloat16", True)
    arrays, call, _ = dense(Data([50]))
    with torch.no_grad():
        scored = call(torch_ops, *torch_ops.upload(arrays))
    trained = call(torch_ops, *torch_ops.put(arrays, trainable=True))
    assert trained.dtype == torch.float32
    assert 1e-4 < (trained - scored).abs().max() < 0.1
