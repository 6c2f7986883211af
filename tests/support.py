"""Steps that many tests take."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from scaleda.dataset.label_files import LabelFiles
from scaleda.dataset.ordering import group_order
from scaleda.engine import Engine
from scaleda.inference.predictor import Predictor
from scaleda.inputs.columns import Columns
from scaleda.readers.chunk import Dialect
from scaleda.recipes.plan import make_plan
from scaleda.storage.location import Location
from scaleda.workflows.shard import FileTables, shard

ROOT = Path(__file__).parent.parent


def write(table, path):
    pq.write_table(table, path)
    return str(path)


def shard_file(path, shards=None, skip_errors=False, dialect=None, **columns):
    tables = FileTables([str(path)], Columns(**columns), Dialect(**dialect or {}), skip_errors)
    return shard(tables, Location.of(f"{path}.{shards}.dataset"), shards=shards)


def make_dataset(table, folder, shards=None, **columns):
    return shard_file(write(table, folder / "rows.parquet"), shards, **columns)


def rows_of(dataset):
    """All stored rows. Those that have no group are in the order of their ids."""
    rows = pa.concat_tables(b for n in range(len(dataset)) for b in dataset.shard(n).blocks())
    return rows if dataset.manifest.columns.group else rows.take(group_order(rows)[0])


def prepare(dataset, model="logistic-lda", **settings):
    """The tuner of a training, whose jobs have their targets."""
    plan = make_plan(model, dataset, LabelFiles(), settings, Engine())
    return plan.targets.attach(plan.tuner, {}, Engine(), dataset.folder)


def on_device(model, batch, seed=0):
    """A batch as the model's loss takes it or, with no seed, its validation."""
    return model.ops.upload(model.prepare(batch, seed))


def whole_gradient(ops, table, terms):
    """The gradient of a word table as a dense tensor."""
    words, rows = ops.sum_by_word(terms, len(table.weight))
    return table.weight.new_zeros(table.weight.shape).index_add(0, words, rows)


def read_scores(folder, table):
    key = "item_id" if table == "items" else "group_id"
    return pq.read_table(Path(folder) / table).sort_by(key)


def assert_same_scores(first, second, tolerance=1e-5):
    """Two tables with the same answers, and probabilities within the tolerance."""
    assert len(first) == len(second) > 0
    for name in ("group_id", "topic", "status"):
        assert first[name].to_pylist() == second[name].to_pylist()
    np.testing.assert_allclose(first["confidence"], second["confidence"], atol=tolerance)
    if "novelty" in {*first.column_names} & {*second.column_names}:  # stored scores may have none
        np.testing.assert_allclose(first["novelty"], second["novelty"], atol=10 * tolerance)
    shares = [
        [[t["share"] for t in row] for row in x["topics"].to_pylist()] for x in (first, second)
    ]
    np.testing.assert_allclose(*shares, atol=tolerance)


def flags(**columns):
    return [
        word for name, value in columns.items() for word in (f"--{name.replace('_', '-')}", value)
    ]


def before_each_part(monkeypatch, function):
    """Call `function(name)` whenever a part of some scores is really scored."""
    score = Predictor.score

    def after_the_call(predictor, part, *more):
        function(part.name)
        yield from score(predictor, part, *more)

    monkeypatch.setattr(Predictor, "score", after_the_call)
