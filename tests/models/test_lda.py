import numpy as np
import pytest
import torch

from scaleda.dataset.splits import EVERYTHING
from scaleda.models.base import StepContext
from scaleda.training.distributed import Communicator
from scaleda.training.loop import Trainer
from tests.corpora import CORPORA
from tests.support import make_dataset, on_device, prepare


@pytest.mark.parametrize("corpus", ["documents", "tweets"])
def test_on_the_whole_corpus_the_sparse_gradient_is_that_of_a_softmax_over_words(corpus, tmp_path):
    make, columns = CORPORA[corpus]
    table = make(30)
    job = prepare(make_dataset(table, tmp_path, **columns), "lda", topics=3, eta=0.4).job
    model, batch = (
        Trainer(job, Communicator()).model,
        job.sample(EVERYTHING),
    )
    model.encoder.theta.weight += torch.randn_like(model.encoder.theta.weight)
    inputs = on_device(model, batch)
    model.loss(inputs, StepContext(0, 0, torch.detach)).backward()
    ids, actual = model.ops.sum_by_word(
        model.encoder.theta.pop_gradient(), len(model.encoder.counts)
    )

    theta = model.encoder.theta.weight.clone().requires_grad_()
    log_beta = (theta + model.encoder.counts.log()[:, None]).log_softmax(0)
    with torch.no_grad():
        items = model.encoder(inputs, None)
        p = model._targets(items, inputs.labels) * items.weights[:, None]
    if items.words:
        g = log_beta[items.words.ids]
    else:
        g = torch.stack(
            [
                log_beta[words.copy()].sum(0)
                for words in np.split(batch.words.values, batch.words.offsets[1:-1])
            ]
        )
    (-((p * g).sum() + 0.4 * log_beta.sum()) / len(batch.words.values)).backward()
    torch.testing.assert_close(actual, theta.grad[ids], atol=1e-6, rtol=1e-3)
