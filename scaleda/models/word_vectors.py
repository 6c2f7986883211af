"""First values for word vectors, learned from a sample of the groups."""

import numpy as np

from scaleda.data.batch import Batch
from scaleda.data.ragged import Array
from scaleda.data.vocabulary import Vocabulary
from scaleda.models.bags import Bags

_LENGTH = 3.0


def learn_word_vectors(sample: Batch, vocabulary: Vocabulary, width: int, seed: int) -> Array:
    """(V, width) from an SVD of the groups' TF-IDF: words of the same groups lie close."""
    from sklearn.utils.extmath import randomized_svd

    bags = Bags.of(sample.group_words)
    matrix = bags.matrix(bags.tfidf(vocabulary.idf), len(vocabulary))
    rank = min(width, *matrix.shape)
    _, values, words = randomized_svd(matrix, rank, n_iter=3, random_state=seed)
    vectors = np.zeros((len(vocabulary), width), np.float32)
    vectors[:, :rank] = words.T * np.sqrt(values)
    return _LENGTH * unit_rows(vectors)


def unit_rows(points: Array) -> Array:
    scaled: Array = points / np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-6)
    return scaled
