"""`scaleda score` from file to file, a cold start and one text, beside scikit-learn."""

import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.metrics import normalized_mutual_info_score as nmi

import scaleda
from benchmarks import harness, workload
from benchmarks.harness import Table, race, timed
from benchmarks.peers import LinearPeer
from benchmarks.scale.training import gibbs, in_words

FILES, CALLS = "From file to file", "Small jobs"
_TEXT_BYTES, _PEER_ROWS, _CALLS, _ROUNDS = 24e6, 10_000, 300, 5
_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def run(bench):
    leads = "Times the word SVM", "Times the n-gram SVM", "On one core, times the word SVM"
    files = Table(FILES, "Rows/s", *leads, digits=(0, 1, 1, 1))
    columns = "One text, ms", "The word SVM, ms", "100 rows cold, s", "import torch, s"
    memory = "Model, MB", "100 rows, MB", "The large file, MB"
    calls = Table(CALLS, *columns, *memory, digits=(2, 2, 2, 2, 0, 0, 0))
    for name, (train, test) in _sets(bench):
        group = {"group": "author"} if "author" in train else {}
        if not (folder := bench.kept(f"model-{name}")).exists():
            model = scaleda.LogisticLDA(tune=name != "workload")
            model.fit(train, text="text", label="label", **group).save(folder)
        known = train.sample(min(len(train), _PEER_ROWS), random_state=0)
        peers = [LinearPeer("accuracy", ngrams).fit(known.text, known.label) for ngrams in (0, 1)]
        rows = _repeated(pd.concat([test, train])[["text", *group.values()]])
        orders = {name: rows.sort_values("author", kind="stable") if group else rows}
        orders |= {f"{name}, shuffled": rows.sample(frac=1, random_state=0)} if group else {}
        for row, ordered in orders.items():
            files.add(row, *_from_files(bench, folder, ordered, peers))
        calls.add(
            name, *_one_text(folder, test.text, peers[0]), *_cold(bench, folder, orders[name])
        )
    return [files, calls]


def _sets(bench):
    for name in ("banking77", "stackoverflow", "huffpost", "20news"):
        yield name, bench.frames(name)
    names = {"author_id": "author", "title": "text", "author_label": "label"}
    yield "authors", [rows.rename(columns=names) for rows in bench.frames("authors")]
    made = (pa.concat_tables(workload.tables("texts", 200_000, seed)) for seed in (0, 1))
    yield "workload", [rows.to_pandas().rename(columns={"author_topic": "label"}) for rows in made]


def _repeated(rows):
    """Enough rows to time. Each copy has authors of its own."""
    copies = [rows] * int(np.ceil(_TEXT_BYTES / rows.text.str.len().sum()))
    if "author" in rows:
        copies = [rows.assign(author=rows.author.astype(str) + f"-{n}") for n in range(len(copies))]
    return pd.concat(copies, ignore_index=True)


def _from_files(bench, folder, rows, peers):
    """Start-up is the time of the same command on 100 rows. The peers get a list in memory."""

    def score(file, cores):
        pa.set_cpu_count(cores)
        shutil.rmtree(harness.scaleda("score", folder, file, "--out", bench.path()))

    file, cores, texts = bench.file(rows), len(os.sched_getaffinity(0)), rows.text.tolist()
    shares = 4, 40  # the peers are timed on so small a part
    contestants = {
        "all": partial(score, file, cores),
        "start": partial(score, bench.file(rows[:100]), cores),
        "one": partial(score, file, 1),
    } | {share: partial(p.predict, texts[::share]) for p, share in zip(peers, shares, strict=True)}
    seconds = {name: result[0] for name, result in race(contestants, _ROUNDS).items()}
    ours, alone = (seconds[name] - seconds["start"] for name in ("all", "one"))
    words, ngrams = (share * seconds[share] for share in shares)
    return len(rows) / ours, words / ours, ngrams / ours, words / alone


def _one_text(folder, texts, peer):
    model = scaleda.load(folder)
    pairs = [
        [timed(partial(each.predict, [text]))[0] for each in (model, peer)]
        for text in texts[:_CALLS]
    ]
    return 1000 * np.median(pairs, 0)


def _cold(bench, folder, rows):
    """New processes, which may use all cores. Memory is their peak resident size."""
    environment = {k: v for k, v in os.environ.items() if not k.endswith("_NUM_THREADS")}
    run = partial(subprocess.run, check=True, capture_output=True, env=environment)

    def score(file):
        return [sys.executable, "-m", "scaleda", "score", folder, file, "--out", bench.path()]

    few, torch = bench.file(rows[:100]), [sys.executable, "-c", "import torch"]
    times = race({"ours": lambda: run(score(few)), "torch": lambda: run(torch)}, _ROUNDS)
    peaks = (run([sys.executable, "-c", _PEAK, *score(f)]).stdout for f in (few, bench.file(rows)))
    size = sum(file.stat().st_size for file in Path(folder).iterdir())
    return (
        *(seconds for seconds, _ in times.values()),
        size / 1e6,
        *(int(kb) / 1024 for kb in peaks),
    )


def documents(bench):
    """tomotopy is given its documents ready made."""
    train, test = bench.frames("20news")
    model = scaleda.LogisticLDA(50, vocabulary_size=2000, epochs=3).fit(train, text="text")
    lda, texts = gibbs(in_words(model, train), sweeps=100), pa.table(test[["text"]])
    documents = [lda.make_doc(words or ["0"]) for words in in_words(model, test)]
    results = race({"scaleda": lambda: model.assign(texts).groups["topic"]})
    results |= race({"tomotopy": lambda: np.argmax(lda.infer(documents, workers=1)[0], 1)}, 1)
    table = Table("Scoring documents", "Documents/s", "scaleda's lead", "NMI", digits=(0, 1, 3))
    for row, (seconds, guesses) in results.items():
        lead = None if row == "scaleda" else seconds / results["scaleda"][0]
        table.add(row, len(test) / seconds, lead, nmi(test.label, np.asarray(guesses)))
    return [table]
