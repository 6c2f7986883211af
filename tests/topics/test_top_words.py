import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse

from scaleda.text.vocabulary import Vocabulary
from scaleda.topics.top_words import top_words


@pytest.mark.parametrize("matrix", [np.array, scipy.sparse.csc_array])
def test_a_word_that_is_common_in_every_topic_ranks_below_a_topics_own(matrix):
    counts = {
        "writes": [500, 500, 0],
        "hockey": [20, 0, 0],
        "orbit": [0, 20, 0],
        "1993": [50, 0, 0],
    }
    zeros = np.zeros(len(counts), int)
    vocabulary = Vocabulary(pa.array(list(counts)), zeros, zeros + 1, zeros.astype(bool), 1)
    ranked = top_words(matrix(np.array(list(counts.values()))), vocabulary)
    assert ranked == [("hockey", "writes"), ("orbit", "writes"), ()]
