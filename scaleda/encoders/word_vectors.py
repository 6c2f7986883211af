"""First values for word vectors, learned from a sample of the groups."""

from collections.abc import Callable

import numpy as np
import scipy

from scaleda.arrays.bags import BagsOfWords
from scaleda.arrays.dense import UNKNOWN, Array, writable
from scaleda.arrays.ragged import Ragged
from scaleda.batching.batch import Batch
from scaleda.ops.cpu.sums import weighted_sums
from scaleda.text.vocabulary import Vocabulary

CLUSTERING_DIMENSIONS = 100  # of vectors that serve only for a first guess at topics
_LENGTH = 3.0
_MOST_GROUPS, _OVERSAMPLING, _ITERATIONS = 100_000, 10, 4


def learn_word_vectors(sample: Batch, vocabulary: Vocabulary, width: int, seed: int) -> Array:
    """(V, width) from an SVD of the groups' TF-IDF: words of the same groups lie close."""
    bags = BagsOfWords.of(sample.group_words)
    matrix = bags.matrix(bags.tfidf(vocabulary.idf), len(vocabulary))[:_MOST_GROUPS]
    del bags
    vectors = right_vectors(matrix, width, seed)
    vectors *= _LENGTH / np.sqrt(np.einsum("ij,ij->i", vectors, vectors)).clip(1e-6)[:, None]
    return vectors


def right_vectors(matrix: "scipy.sparse.csr_array", width: int, seed: int) -> Array:
    """V sqrt(S) of a randomised SVD (Halko and others, 2011), with zeros beyond the rank.

    scikit-learn's factorises on the side of the words, and holds several tables of their size.
    """
    columns = min(width + _OVERSAMPLING, *matrix.shape)
    basis = np.random.default_rng(seed).standard_normal((matrix.shape[0], columns), np.float32)
    times, transposed_times = _product(matrix), _product(matrix.T.tocsr())
    for _ in range(_ITERATIONS):
        basis = scipy.linalg.qr(times(transposed_times(basis)), mode="economic", overwrite_a=True)[
            0
        ]
    projected = transposed_times(basis)
    squares, rotation = np.linalg.eigh((projected.T @ projected).astype(float))
    kept = np.flatnonzero(squares > 1e-6 * squares[-1])[::-1][:width]
    scaled = np.zeros((columns, width), np.float32)
    scaled[:, : len(kept)] = rotation[:, kept] * squares[kept] ** -0.25
    vectors: Array = projected @ scaled
    return vectors


def _product(matrix: "scipy.sparse.csr_array") -> Callable[[Array], Array]:
    """Multiplies `matrix` with a dense one, several times as fast as SciPy does."""
    lists = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64)
    weights = matrix.data.astype(np.float32, copy=False)
    return lambda dense: weighted_sums(*lists, weights, *[writable(dense, np.float32)] * 2)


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
