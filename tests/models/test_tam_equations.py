"""Each of the TAM paper's equations, written out for one document at a time."""

import math

import numpy as np
import pytest
import torch
from torch.distributions import Normal, kl_divergence

from scaleda.arrays.bags import BagsOfWords
from scaleda.arrays.ragged import Ragged, offsets_from_lengths
from scaleda.dataset.splits import EVERYTHING
from scaleda.models.base import StepContext
from scaleda.models.tam.batch_norm import BatchNorm
from scaleda.ops.torch import gru, torch_backend
from scaleda.recipes.settings import read_settings
from scaleda.training.batches import WorkerBatches
from scaleda.training.distributed import Communicator
from scaleda.training.loop import Trainer
from tests.corpora import documents, reviews
from tests.support import ROOT, make_dataset, on_device, prepare

OPS = torch_backend("cpu")
NO_NOISE = dict.fromkeys(["dropout", "vector_dropout", "topic_dropout"], 0)
SMALL = {"topics": 5, "topic_words": 20, "topic_dimensions": 7, "gru_size": 6, "max_words": 12}


def gru_states(x, weight_ih, weight_hh, bias_ih, bias_hh):
    """Cho et al. (2014), as PyTorch arranges the gates."""
    h, states = torch.zeros(weight_hh.shape[1]), []
    for word in x:
        x_r, x_z, x_n = (weight_ih @ word + bias_ih).chunk(3)
        h_r, h_z, h_n = (weight_hh @ h + bias_hh).chunk(3)
        r, z = (x_r + h_r).sigmoid(), (x_z + h_z).sigmoid()
        h = (1 - z) * (x_n + r * h_n).tanh() + z * h
        states.append(h)
    return torch.stack(states)


def both_directions(layer, x):
    forward, backward = layer.all_weights
    return torch.cat([gru_states(x, *forward), gru_states(x.flip(0), *backward).flip(0)], 1)


@pytest.mark.parametrize("form", [gru.fused, gru.packed])
@pytest.mark.parametrize(("size", "scale"), [(5, 1), (64, 1), (33, 40)])
def test_the_gru_gives_each_sequence_its_own_states_and_gradients(form, size, scale):
    torch.manual_seed(0)
    offsets = offsets_from_lengths(np.array([0, 3, 1, 0, 40, 7, 0]))
    sequences = Ragged(offsets, np.random.default_rng(0).integers(9, size=offsets[-1]))
    layer, vectors = torch.nn.GRU(4, size, bidirectional=True), scale * torch.randn(9, 4)
    leaves, probe = [vectors.requires_grad_(), *layer.parameters()], torch.randn(51, 2 * size)
    pieces = [words for words in np.split(sequences.values, offsets[1:-1]) if len(words)]
    expected = torch.cat([both_directions(layer, vectors[words]) for words in pieces])
    laid_out = OPS.upload(gru.Sequences.of(sequences))
    actual = form(layer, vectors[laid_out.words], laid_out)
    torch.testing.assert_close(actual, expected, atol=1e-5, rtol=1e-4)
    gradients = (torch.autograd.grad((h * probe).sum(), leaves) for h in (actual, expected))
    torch.testing.assert_close(*gradients, atol=1e-4 * scale, rtol=1e-3)


@pytest.fixture(scope="module", params=["topic", "tags", "rating"])
def case(request, tmp_path_factory):
    """The paper's own model with small random weights, and a batch."""
    table = documents(40) if request.param == "topic" else reviews(40)
    dataset = make_dataset(
        table, tmp_path_factory.mktemp("tam"), text="text", id="id", label=request.param
    )
    preset = read_settings(str(ROOT / "conf/presets/tam_paper.yaml"), [])
    job = prepare(dataset, "tam", **preset | NO_NOISE | SMALL | {"min_count": 1}).job
    model = Trainer(job, Communicator()).model
    torch.manual_seed(0)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.3 * torch.randn_like(parameter)
    return model, next(WorkerBatches(job, Communicator()).epoch(EVERYTHING, 0))[0]


def words_of(batch):
    return np.split(batch.group_words.values, batch.group_words.offsets[1:-1])


def beta(model):
    """Equation 1."""
    return (model.decoder.topic_vectors @ model.decoder.word_vectors.T).softmax(1)


def read(model, words, t):
    """Equations 2 to 5, and the output layer."""
    reader = model.reader
    h = both_directions(reader.gru, reader.vectors.weight[words[: SMALL["max_words"]].tolist()])
    u = (h @ reader.key.weight.T + reader.key.bias).tanh()
    a = torch.stack([(u @ v).softmax(0) for v in model.decoder.topic_vectors], 1)
    alpha = sum(a[:, i] * (t[i] - 0.1) for i in range(len(t)))
    return a, alpha, model.head.weight @ (alpha @ h) + model.head.bias


def data_likelihood(model, words, t):
    """Equation 10."""
    places = model.places[words]
    return sum((beta(model)[:, place] @ t).log() for place in places[places >= 0])


def label_likelihood(model, batch, d, output):
    if model.stats.task == "multiclass":  # equation 13
        return output.softmax(0)[batch.labels[d]].log()
    label = torch.tensor(batch.targets[d])
    if model.stats.task == "multilabel":  # equation 14
        o = output.sigmoid()
        return (label * o + (1 - label) * (1 - o)).prod().log()
    o = model.head.mean + model.head.spread * output.double()
    return Normal(o, 0.1).log_prob(label)[0].float() + math.log(2 * math.pi * 0.1**2) / 2  # 15, 16


def test_attention_and_answers_follow_equations_2_to_5(case):
    model, batch = case
    with torch.no_grad():
        inference, attention = model.infer(batch, items=False), model.attend(batch)
        a, alpha, outputs = zip(
            *(
                read(model, words, t)
                for words, t in zip(
                    words_of(batch), torch.from_numpy(inference.shares), strict=True
                )
            ),
            strict=True,
        )
    torch.testing.assert_close(torch.from_numpy(attention.by_topic), torch.cat(a))
    torch.testing.assert_close(torch.from_numpy(attention.weights), torch.cat(alpha))
    torch.testing.assert_close(alpha[0].sum(), torch.tensor(1 - 5 * 0.1))
    expected = model.head.predictions(torch.stack(outputs))
    torch.testing.assert_close(torch.from_numpy(inference.labels), expected, atol=1e-5, rtol=1e-5)


def test_the_loss_is_minus_equation_9_with_its_gradient(case):
    model, batch = case
    context, documents = StepContext(3, 0.5, lambda x: x.detach()), words_of(batch)
    bags = OPS.upload(BagsOfWords.of(model._topic_words(batch.group_words)))
    mu, log_variance = model.encoder(OPS, bags, model.idf, all_reduce_sum=context.all_reduce_sum)
    epsilon = OPS.noise(3).normal(OPS.upload(batch.group_keys), 5, 7)
    bound = 0
    for d, words in enumerate(documents):
        q = Normal(mu[d], (log_variance[d] / 2).exp())  # equation 12
        omega = q.mean + q.stddev * epsilon[d]
        t = (model.decoder.mixing.weight @ omega + model.decoder.mixing.bias).softmax(0)
        bound += data_likelihood(model, words, t)
        bound += label_likelihood(model, batch, d, read(model, words, t)[2])
        bound -= kl_divergence(q, Normal(0.0, 1.0)).sum()  # from equation 11
    losses = model.loss(on_device(model, batch, 3), context), -bound / len(documents)
    torch.testing.assert_close(*losses, atol=1e-3, rtol=1e-4)
    actual, expected = (torch.autograd.grad(loss, list(model.parameters())) for loss in losses)
    for ours, theirs in zip(actual, expected, strict=True):
        torch.testing.assert_close(ours, theirs, atol=1e-4 + 1e-4 * theirs.abs().max(), rtol=1e-3)


@torch.no_grad()
def test_both_perplexities_follow_their_protocols(case):
    model, batch = case
    per_word, completed, scored = [], 0, 0
    for words, t in zip(words_of(batch), model.infer(batch, False).shares, strict=True):
        words = words[model.places[words] >= 0]
        per_word.append(data_likelihood(model, words, t) / len(words))
        seen = model._topic_words(Ragged(np.array([0, len(words[::2])]), words[::2]))
        (half,) = model._posterior_mean(OPS.upload(BagsOfWords.of(seen)))
        completed, scored = (
            completed + data_likelihood(model, words[1::2], half),
            scored + len(words) // 2,
        )
    sums = model.word_likelihoods(batch)
    np.testing.assert_allclose(sums["perplexity"], [sum(per_word), len(per_word)], rtol=1e-5)
    np.testing.assert_allclose(sums["completion_perplexity"], [completed, scored], rtol=1e-5)


def test_the_noise_is_standard_normal():
    draws = OPS.noise(1).normal(torch.arange(5000), 4, 0).numpy()
    np.testing.assert_allclose(draws.mean(0), 0, atol=0.05)
    np.testing.assert_allclose(np.cov(draws.T), np.eye(4), atol=0.06)


def test_batch_norm_is_pytorchs_on_one_worker():
    x, probe = torch.randn(9, 4, requires_grad=True), torch.randn(9, 4)
    results = BatchNorm(4)(x, lambda sums: sums.detach()), torch.nn.BatchNorm1d(4)(x)
    torch.testing.assert_close(*results)
    gradients = (torch.autograd.grad((y * probe).sum(), x) for y in results)
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)
