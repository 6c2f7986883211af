"""The two halves of the Gaussian-softmax topic model (section 3.1). V is its own vocabulary."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from scaleda.models.tam.batch_norm import BatchNorm
from scaleda.models.tam.settings import TopicSettings
from scaleda.ops.base import Ops, Values


class InferenceNetwork(nn.Module):
    """Maps a bag of words to a Gaussian over its latent vector: the paper's f, g1 and g2.

    It sees the bag as TF-IDF of length 1, and the bag's size beside it.
    """

    def __init__(self, settings: TopicSettings, words: int) -> None:
        super().__init__()
        width = settings.topic_hidden
        self.words = nn.Parameter(0.3 * torch.randn(words, width))
        self.size = nn.Linear(1, width)
        self.norm = nn.LayerNorm(width) if settings.normalisation == "layer" else BatchNorm(width)
        self.out = nn.Linear(width, 2 * settings.topics)
        with torch.no_grad():
            self.size.weight.zero_()
            self.size.bias.zero_()
            self.out.weight.mul_(0.3)
            self.out.bias[settings.topics :] = -2

    def forward(
        self,
        ops: Ops,
        bags: Values,
        idf: Tensor,
        dropout: Callable[[Tensor], Tensor] = lambda hidden: hidden,
        all_reduce_sum: Callable[[Tensor], Tensor] | None = None,
    ) -> tuple[Tensor, ...]:
        """mu and log sigma², both (G, K). Training gives `dropout`, and a sum over the workers."""
        sizes = ops.bincount(ops.owners(bags.offsets, len(bags.ids)), bags.counts, len(bags.lists))
        hidden = ops.bag(self.words, bags.lists, ops.tfidf(bags, idf))
        hidden = hidden + self.size(sizes.log1p()[:, None] - 3)
        hidden = (
            self.norm(hidden, all_reduce_sum)
            if isinstance(self.norm, BatchNorm)
            else self.norm(hidden)
        )
        outputs: Tensor = self.out(dropout(functional.gelu(hidden)))
        return outputs.chunk(2, 1)


class Decoder(nn.Module):
    """Maps a latent vector to a mix of topics, and each topic to a distribution over words."""

    def __init__(self, settings: TopicSettings, words: int) -> None:
        super().__init__()
        topics, length = settings.topics, settings.topic_dimensions
        self.mixing = nn.Linear(topics, topics)  # W_omega and b_omega
        self.topic_vectors = nn.Parameter(torch.randn(topics, length))  # E
        self.word_vectors = nn.Parameter(torch.zeros(words, length))  # F
        nn.init.eye_(self.mixing.weight)
        nn.init.zeros_(self.mixing.bias)

    def initialise(self, log_beta: Tensor) -> None:
        """Factorise first topics, with topic vectors as nearly orthonormal as L allows."""
        rank = min(*log_beta.shape, self.topic_vectors.shape[1])
        centred = log_beta - log_beta.mean(1, keepdim=True)
        left, values, right = torch.linalg.svd(centred, full_matrices=False)
        rotation = torch.linalg.qr(self.topic_vectors[:rank].T)[0].T
        self.topic_vectors.copy_(left[:, :rank] @ rotation)
        self.word_vectors.copy_((right[:rank].T * values[:rank]) @ rotation)

    def shares(self, omega: Tensor) -> Tensor:
        """(G, K) the mix of topics t, from the latent vectors."""
        logits: Tensor = self.mixing(omega)
        return logits.softmax(1)

    def beta(self) -> Tensor:
        """(V, K) each topic's probability of each word (equation 1, transposed)."""
        return (self.topic_vectors @ self.word_vectors.T).softmax(1).T.contiguous()

    def log_likelihoods(self, ops: Ops, t: Tensor, bags: Values) -> Tensor:
        """(G,) the log likelihood of each bag of words, given its topics (equation 10)."""
        rows = ops.owners(bags.offsets, len(bags.ids))
        p = (ops.take(t, rows) * ops.take(self.beta(), bags.ids)).sum(1)
        totals: Tensor = ops.bincount(rows, bags.counts * p.clamp(min=1e-30).log(), len(t))
        return totals
