"""What every model must do, with every kind of item that it takes, with labels and without."""

import copy
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
import torch

import scaleda
from scaleda.estimators.base import saved_model
from scaleda.models import MODELS
from scaleda.models.base import StepContext
from scaleda.ops.torch import torch_backend
from tests.corpora import CORPORA, TOPICS, WORDS
from tests.support import assert_same_scores, on_device, read_scores, write

ESTIMATORS = {
    "logistic-lda": scaleda.LogisticLDA,
    "lda": scaleda.LDA,
    "tam": scaleda.TAM,
    "gsm": scaleda.GSM,
}
LABELLED = {"tam": [True], "gsm": [False]}
VARIANTS = [
    (model, corpus, is_labelled)
    for model in MODELS
    for corpus in CORPORA
    for is_labelled in LABELLED.get(model, [True, False])
    if corpus != "pins" or model == "logistic-lda"
]


@dataclass
class Case:
    name: str
    corpus: str
    is_labelled: bool

    def __post_init__(self):
        self.make, self.columns = CORPORA[self.corpus]
        self.group = self.columns.get("group", "id")
        folds = {"folds": 0} if self.name == "tam" else {}  # which would take half a minute
        self.model, self.new = self.fit(**folds), self.make(20, seed=1)

    def fit(self, **settings):
        labels = {"label": "topic"} if self.is_labelled else {}
        estimator = ESTIMATORS[self.name](len(TOPICS), **settings)
        return estimator.fit(self.make(), **self.columns, **labels)

    def tables(self, rows, model=None):
        result = (model or self.model).assign(rows)
        tables = {"groups": result.groups.sort_by("group_id")}
        return tables | ({"items": result.items.sort_by("item_id")} if result.items else {})

    def assert_same(self, tables):
        for name, table in self.tables(self.new).items():
            assert_same_scores(tables[name], table)


@pytest.fixture(scope="module", params=VARIANTS, ids=lambda variant: "-".join(map(str, variant)))
def case(request):
    return Case(*request.param)


def test_planted_topics_are_recovered(case):
    figures = case.model.evaluate(case.make(seed=2), label="topic")
    assert figures["groups"]["nmi"] > 0.9
    if case.is_labelled:
        assert figures["groups"]["accuracy"] > 0.95
    if "text" in case.columns:
        found = [set(topic["words"][:5]) - {"pitch"} for topic in case.model.topics_]
        assert all(any(top <= set(words) for top in found) for words in WORDS.values())


def test_probabilities_sum_to_one(case):
    probabilities = case.model.transform(case.new)
    assert probabilities.shape == (len(case.new), len(TOPICS))
    np.testing.assert_allclose(probabilities.sum(1), 1, atol=1e-5)
    assert sum(topic["size"] for topic in case.model.topics_) == pytest.approx(1)


def test_a_result_depends_on_its_own_group_alone(case):
    """Together, singly and reversed."""
    groups = pc.unique(case.new[case.group]).to_pylist()
    singly = [case.tables(case.new.filter(pc.field(case.group) == group)) for group in groups]
    joined = {name: pa.concat_tables(one[name] for one in singly) for name in singly[0]}
    case.assert_same({name: table.sort_by(table.column_names[0]) for name, table in joined.items()})
    case.assert_same(case.tables(case.new[::-1]))


@pytest.mark.parametrize("shards", [1, 7])
def test_the_saved_model_scores_shards_alike(case, shards, cli, tmp_path):
    case.model.save(tmp_path / "model")
    columns = [word for part, name in case.columns.items() for word in (f"--{part}", name)]
    cli(
        "shard",
        write(case.new, tmp_path / "new.parquet"),
        *columns,
        "--shards",
        shards,
        "--out",
        tmp_path / "data",
    )
    cli("score", tmp_path / "model", tmp_path / "data", "--out", tmp_path / "scores")
    case.assert_same(
        {name: read_scores(tmp_path / "scores", name) for name in case.tables(case.new)}
    )


def test_labels_are_never_read_in_scoring(case):
    wrong = pa.array(np.random.default_rng(0).choice(TOPICS, len(case.new)))
    case.assert_same(case.tables(case.new.drop_columns("topic").append_column("topic", wrong)))
    case.assert_same(case.tables(case.new.drop_columns("topic")))


def test_one_seed_gives_identical_weights_and_another_does_not(case):
    first, again, other = (
        saved_model(case.fit(epochs=2, folds=2, seed=seed)).weights.tensors for seed in (5, 5, 6)
    )
    torch.testing.assert_close(first, again, rtol=0, atol=0)
    assert any(not np.array_equal(first[name], other[name]) for name in first)


def test_an_empty_batch_has_no_loss(case):
    saved = saved_model(case.model)
    batch = saved.featuriser.collate([], np.zeros(0, np.int64))
    model = copy.deepcopy(saved.weights.module).to(torch_backend("cpu")).train()
    loss = model.loss(on_device(model, batch), StepContext(0, 0.9, lambda tensor: tensor.detach()))
    loss.backward()
    assert loss == 0


def test_an_empty_table_gives_empty_tables_with_the_same_columns(case):
    empty, full = case.model.assign(case.new[:0]), case.model.assign(case.new)
    assert len(empty.groups) == 0
    assert (empty.groups.schema, empty.items.schema) == (full.groups.schema, full.items.schema)


def test_texts_without_evidence_are_marked(case):
    if "text" not in case.columns:
        pytest.skip("every vector is evidence")
    texts = ["", None, "the and", "zzz qqq", "   ", "orbit rocket"]
    rows = pa.table({"text": texts, "author": ["a", "a", "a", "a", "b", "b"], "id": range(6)})
    tables = case.tables(rows)
    assert tables.get("items", tables["groups"])["status"].to_pylist() == 5 * ["no_evidence"] + [
        "ok"
    ]
    assert tables["groups"]["status"].to_pylist()[0] == "no_evidence"
    for table in tables.values():
        assert np.isfinite(table["confidence"].drop_null()).all()
    assert np.isfinite(case.model.transform(rows)).all()


def test_the_folder_holds_safetensors_and_json_only(case, tmp_path):
    case.model.save(tmp_path)
    assert {file.suffix for file in tmp_path.rglob("*")} == {".json", ".safetensors"}
