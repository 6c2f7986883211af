"""Speed beside peers, the limits of a training step, and the pipeline at the paper's size."""

import json
from pathlib import Path

from benchmarks.harness import Bench
from benchmarks.scale import (
    beside_fasttext,
    embedding,
    pipeline,
    plots,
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
RESULTS = Path(__file__).parents[2] / "docs/scale/results.json"

if __name__ == "__main__":
    bench = Bench(__doc__, list(PARTS), record="write the results and plots to docs/scale/")
    results = {}
    for part in bench.options.only:
        for table in PARTS[part](bench):
            table.print()
            results[table.title] = table.means()
    if bench.options.record:
        results = (json.loads(RESULTS.read_text()) if RESULTS.exists() else {}) | results
        RESULTS.parent.mkdir(exist_ok=True)
        RESULTS.write_text(json.dumps(results, indent=1) + "\n")
        plots.draw(results, RESULTS.parent)
    if workers.COSTS in results:
        projection.table(results[workers.COSTS]).print()
