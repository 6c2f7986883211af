"""First values for word vectors: learned from a sample of the groups, or read from a file."""

import logging

import numpy as np
import scipy.sparse

from scaleda.data.batch import Batch
from scaleda.data.ragged import Array, Ragged
from scaleda.data.vocabulary import Vocabulary
from scaleda.models.bags import Bags

log = logging.getLogger(__name__)


def group_words(sample: Batch, vocabulary: Vocabulary) -> scipy.sparse.csr_array:
    """(G, V) the TF-IDF of each group's joined rows."""
    bags = Bags.of(Ragged(sample.words.offsets[sample.offsets], sample.words.values))
    return bags.matrix(bags.tfidf(vocabulary.idf), len(vocabulary))


def learn_word_vectors(matrix: scipy.sparse.csr_array, width: int, seed: int) -> Array:
    """(V, width) from an SVD of the group-word matrix: words of the same groups lie close."""
    from sklearn.utils.extmath import randomized_svd

    rank = min(width, *matrix.shape)
    _, values, words = randomized_svd(matrix, rank, n_iter=3, random_state=seed)
    vectors = np.zeros((matrix.shape[1], width), np.float32)
    vectors[:, :rank] = words.T * values ** X.get("svd_power", 0.5)
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    vectors /= np.maximum(lengths, 1e-6) ** X.get("svd_norm", 1.0)
    return vectors / np.linalg.norm(vectors, axis=1).mean() * X.get("svd_scale", 3.0)


X: dict = {}
