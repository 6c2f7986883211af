"""The models that scaleda is compared with."""

import torch
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer
from sklearn.svm import LinearSVC
from torch.nn import functional

from benchmarks.harness import percent
from scaleda.models.base import Inference
from scaleda.models.logistic_lda.model import LogisticLDA
from scaleda.models.tam.model import TAM
from scaleda.ops.tensors import to_tensor


def svm(train, labels, test):
    """Predictions of LinearSVC on sublinear TF-IDF. Each column has features of its own."""
    columns = [(TfidfVectorizer(sublinear_tf=True, norm=None), name) for name in train]
    pipeline = make_pipeline(make_column_transformer(*columns), Normalizer(), LinearSVC())
    return pipeline.fit(train, labels).predict(test)


def svm_on_authors(train, test):
    """Accuracy on authors, each as one text, and on titles, given their author's prediction."""
    known, new = (
        rows.groupby("author_id").agg(text=("title", " ".join), label=("author_label", "first"))
        for rows in (train, test)
    )
    new["guess"] = svm(known[["text"]], known.label, new[["text"]])
    return percent(new.guess == new.label), percent(
        test.author_id.map(new.guess) == test.paper_label
    )


class PerItemNetwork(LogisticLDA):
    """Logistic LDA's encoder and trainer with no groups: each item learns its group's label."""

    def loss(self, batch, context):
        items = self.encoder(batch, context.seed)
        device = items.logits.device
        labels, weights = (
            to_tensor(batch.labels[batch.groups], device),
            to_tensor(items.weights, device),
        )
        losses = functional.cross_entropy(items.logits, labels, reduction="none")
        return (weights * losses).sum() / context.all_reduce_sum(weights.sum())

    def infer(self, batch, items):
        """A group's answer is the mean of its items' probabilities."""
        probabilities = self.encoder(batch, None).logits.softmax(1)
        owners = to_tensor(batch.groups, probabilities.device)
        pooled = probabilities.new_zeros(len(batch), probabilities.shape[1]).index_add_(
            0, owners, probabilities
        )
        pooled /= pooled.sum(1, keepdim=True)
        return Inference(pooled, pooled, probabilities)


class AttentionRNN(TAM):
    """TAM's GRU, head and trainer with one learned query, and no topic model."""

    def __init__(self, settings, shape):
        super().__init__(settings, shape)
        length = settings.topic_dimensions
        self.query = torch.nn.Parameter(torch.randn(1, length) / length**0.5)
        for unused in (self.encoder, self.decoder):
            unused.requires_grad_(False)

    def _sample_topics(self, batch, context):
        return torch.ones(len(batch), 1, device=self._device), 0

    def _read(self, sequences, t, seed):
        return self.reader(sequences, self.query, torch.ones_like(t[:, :1]), seed)
