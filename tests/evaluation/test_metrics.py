import math

import numpy as np
import pyarrow as pa
import pytest
from sklearn.metrics import f1_score, normalized_mutual_info_score

from scaleda.evaluation.coherence import Cooccurrence, diversity
from scaleda.ops.cpu.ranking import Ranking
from scaleda.tasks.classes import Classes, count_pairs
from scaleda.tasks.metrics import nmi
from scaleda.text.tokeniser import tokenise


def test_figures_from_counts_are_scikit_learns():
    random = np.random.default_rng(0)
    truths = random.choice(list("abcd"), 300)
    answers = np.where(random.random(300) < 0.6, truths, random.choice(list("abce"), 300))
    pairs = count_pairs(pa.array([*truths, None]), pa.array([*answers, "a"]))
    figures = Classes(tuple("abcde")).figures(pairs)
    assert figures["accuracy"] == pytest.approx(np.mean(truths == answers))
    assert figures["macro_f1"] == pytest.approx(f1_score(truths, answers, average="macro"))
    assert nmi(pairs) == pytest.approx(normalized_mutual_info_score(truths, answers))


def npmi(topics, *parts):
    counted = [
        Cooccurrence.count(topics, *vars(tokenise(pa.array(texts))).values()) for texts in parts
    ]
    return sum(counted[1:], counted[0]).npmi(topics)


def test_npmi_counts_rows_and_adds_up_across_shards():
    (score,) = npmi([["a", "b"]], ["a b a", "a"], ["b", "c", "c"])
    assert score == pytest.approx(math.log(0.2 / (0.4 * 0.4)) / -math.log(0.2))


def test_npmi_is_finite_at_its_edges():
    topics = [["a", "absent"], ["c", "d"], ["a", "b"], ["a"], []]
    assert npmi(topics, ["a b c", "a b d"]) == [-1, -1, 1, -1, -1]


def test_diversity_is_the_share_of_distinct_words():
    assert diversity([["a", "b"], ["b", "c"]]) == 0.75


def test_ties_go_to_the_lowest_index():
    probabilities = np.array([[0.1, 0.4, 0.4, 0.1], [0.25, 0.25, 0.25, 0.25]], np.float32)
    assert Ranking.of(probabilities, 3).indices.tolist() == [[1, 2, 0], [0, 1, 2]]
    assert Ranking.of(probabilities, None).indices.tolist() == [[1, 2, 0, 3], [0, 1, 2, 3]]
