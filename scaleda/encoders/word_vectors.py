"""First values for word vectors, learned from a sample of the groups."""

import numpy as np
import scipy

from scaleda.arrays.bags import BagsOfWords
from scaleda.arrays.dense import UNKNOWN, Array
from scaleda.arrays.ragged import Ragged
from scaleda.batching.batch import Batch
from scaleda.text.vocabulary import Vocabulary

CLUSTERING_DIMENSIONS = 100  # of vectors that serve only for a first guess at topics
_LENGTH = 3.0
_MOST_GROUPS, _ITERATIONS = 100_000, 4


def learn_word_vectors(sample: Batch, vocabulary: Vocabulary, width: int, seed: int) -> Array:
    """(V, width) from an SVD of the groups' TF-IDF: words of the same groups lie close."""
    bags = BagsOfWords.of(sample.group_words)
    matrix = bags.matrix(bags.tfidf(vocabulary.idf), len(vocabulary))[:_MOST_GROUPS]
    del bags
    vectors = right_vectors(matrix, width, seed)
    vectors *= _LENGTH / np.sqrt(np.einsum("ij,ij->i", vectors, vectors)).clip(1e-6)[:, None]
    return vectors


def right_vectors(matrix: "scipy.sparse.csr_array", width: int, seed: int) -> Array:
    """V sqrt(S) of a randomised SVD, with zeros beyond the rank."""
    from sklearn.utils.extmath import randomized_svd  # which scoring does not need

    vectors = np.zeros((matrix.shape[1], width), np.float32)
    if rank := min(width, *matrix.shape) * bool(matrix.nnz):
        _, values, right = randomized_svd(matrix, rank, n_iter=_ITERATIONS, random_state=seed)
        vectors[:, :rank] = right.T * np.sqrt(values) * (values > 1e-3 * values[0])
    return vectors


def sum_word_vectors(words: Ragged, vocabulary: Vocabulary, vectors: Array) -> Array:
    """(N, D) the sum of each row's word vectors, weighted by TF-IDF."""
    bags = BagsOfWords.of(words)
    return np.asarray(bags.matrix(bags.tfidf(vocabulary.idf), len(vocabulary)) @ vectors)


def inherit_word_vectors(new: Array, old: Array, words: Array) -> None:
    """Take over an earlier model's vectors, given the old id of each word.

    The vectors of new words move into the old space, by the linear map that fits the shared words.
    """
    if new.shape[1] == old.shape[1]:
        kept = np.flatnonzero(words != UNKNOWN)
        gram = new[kept].T @ new[kept] + np.eye(new.shape[1], dtype=np.float32)
        new[:] = new @ np.linalg.solve(gram, new[kept].T @ old[words[kept]])
        new[kept] = old[words[kept]]
