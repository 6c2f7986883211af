"""Default settings on real short texts, beside a linear SVM that learns from the same rows.

The folder in `SCALEDA_TEST_DATA` holds the data sets of docs/benchmarks.md. Only training files
are read.
"""

import os
from pathlib import Path

import pandas as pd
import pytest

import scaleda
from benchmarks.peers import LinearPeer, measure

DATA = os.environ.get("SCALEDA_TEST_DATA")
pytestmark = pytest.mark.skipif(not DATA, reason="SCALEDA_TEST_DATA is not set")


@pytest.mark.parametrize(
    ("name", "label", "figure"),
    [
        ("banking77", "label", "accuracy"),
        ("stackoverflow", "label", "accuracy"),
        ("goemotions", "tags", "micro_f1"),
    ],
)
def test_it_is_level_with_an_svm_on_ngrams(name, label, figure):
    rows = pd.read_parquet(Path(DATA, name, "train.parquet")).sample(8000, random_state=0)
    known, new = rows[:2000], rows[2000:]
    ours = scaleda.LogisticLDA().fit(known, text="text", label=label).predict(new)
    theirs = LinearPeer(figure).fit(known.text, known[label]).predict(new.text)
    assert measure(figure, new[label], ours) > measure(figure, new[label], theirs) - 0.5
