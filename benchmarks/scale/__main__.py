"""Speed beside peers, the limits of a training step, and the pipeline at the paper's size."""

from benchmarks.harness import Bench
from benchmarks.scale import (
    beside_fasttext,
    embedding,
    pipeline,
    projection,
    scoring,
    steps,
    training,
    workers,
)

PARTS = {
    "scoring": scoring.run,
    "documents": scoring.documents,
    "embedding": embedding.run,
    "supervised": training.supervised,
    "fasttext": beside_fasttext.run,
    "unsupervised": training.unsupervised,
    "limit": steps.limit,
    "two": workers.two,
    "workers": workers.costs,
    "large-steps": workers.large_steps,
    "pipeline": pipeline.run,
}

if __name__ == "__main__":
    bench = Bench(__doc__, list(PARTS))
    results = {}
    for part in bench.options.only:
        for table in PARTS[part](bench):
            table.print()
            results[table.title] = table.means()
    if workers.COSTS in results:
        projection.table(results[workers.COSTS]).print()
