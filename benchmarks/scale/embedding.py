"""Embedding texts on a CPU, beside sentence-transformers' own `encode`."""

from functools import partial

import pyarrow as pa

import scaleda
from benchmarks.harness import Table, percent, race
from benchmarks.pretrained import ENGLISH
from scaleda.estimators import saved_model

_TIMED_TEXTS = 1000


def run(bench):
    from sentence_transformers import SentenceTransformer

    columns = "Times as fast", "With quantise", "Accuracy", "Accuracy with quantise"
    table, peer = (
        Table("Embedding", *columns, digits=(2, 2, 1, 1)),
        SentenceTransformer(ENGLISH, device="cpu"),
    )
    for name in ("banking77", "clinc150", "huffpost"):
        train, test = (rows.dropna(subset="label") for rows in bench.frames(name))
        models = [
            scaleda.LogisticLDA(embedder=ENGLISH, quantise=on).fit(
                train, text="text", label="label"
            )
            for on in (False, True)
        ]
        texts = test.text.drop_duplicates().sample(_TIMED_TEXTS, random_state=0).tolist()
        rows = pa.table({"text_0": texts})
        ours = (partial(saved_model(m).embedders["text"].embed, rows, "cpu") for m in models)
        (theirs, _), *own = race(dict(enumerate([partial(peer.encode, texts), *ours]))).values()
        accuracies = (percent(model.predict(test[["text"]]) == test.label) for model in models)
        table.add(name, *(theirs / seconds for seconds, _ in own), *accuracies)
    return [table]
