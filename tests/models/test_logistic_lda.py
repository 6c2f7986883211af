from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
import torch

import scaleda
from scaleda import ScaledaError
from scaleda.dataset.splits import EVERYTHING
from scaleda.dataset.stats import DatasetStats
from scaleda.estimators.base import saved_model
from scaleda.models.base import StepContext
from scaleda.models.logistic_lda.defaults import defaults
from scaleda.models.logistic_lda.settings import Settings
from scaleda.training.distributed import Communicator
from scaleda.training.loop import Trainer
from tests.corpora import CORPORA, TOPICS, WORDS, documents, pins, sentence, tweets
from tests.models.paper import literal_updates
from tests.support import ROOT, flags, make_dataset, on_device, prepare, write

TWEETS = CORPORA["tweets"][1]


@pytest.mark.parametrize("purity", [0.85, 1.0])
def test_an_ambiguous_item_follows_its_group_and_a_clear_one_does_not(purity):
    model = scaleda.LogisticLDA().fit(tweets(purity=purity), **TWEETS, label="topic")
    random = np.random.default_rng(1)
    for author, size in product(("baseball", "startup"), (10, 2000)):
        texts = [
            "great pitch",
            "garlic butter recipe",
            *(sentence(random, author) for _ in range(size - 2)),
        ]
        assert model.predict({"text": texts, "author": ["a"] * size})[:2].tolist() == [
            author,
            "cooking",
        ]


@pytest.mark.parametrize("loss", ["cross-entropy", "variational"])
def test_the_losses_are_the_papers(loss, tmp_path):
    plain = {
        "dropout": 0,
        "item_loss": 0,
        "hidden": [],
        "alpha": 0.7,
        "label_weight": 2,
        "gamma": 3,
    }
    dataset = make_dataset(pins(12), tmp_path, **CORPORA["pins"][1], label="topic")
    job = prepare(dataset, loss=loss, iterations=3, **plain).job
    model, batch = (
        Trainer(job, Communicator()).model,
        job.sample(EVERYTHING),
    )
    inputs = on_device(model, batch)
    f, unknown = model.encoder(inputs, None).logits, np.full(len(batch.keys), -1)
    held = batch.labels if loss == "variational" else unknown
    psi = literal_updates(f, batch.offsets, batch.weights, 0.7, 2, 3, held, unknown).digamma()
    if loss == "cross-entropy":
        expected = -(2 * psi).log_softmax(1)[range(len(batch)), batch.labels].mean()
    else:
        g = f.log_softmax(1)
        p, r = (f + psi[batch.groups]).softmax(1), g.exp() / (len(TOPICS) * g.exp().mean(0))
        expected = -((p + 3 * r).detach() * g).sum(1).mean()
    actual = model.loss(inputs, StepContext(0, 0, torch.detach))
    torch.testing.assert_close(actual, expected)
    gradients = (
        torch.autograd.grad(value, list(model.parameters())) for value in (actual, expected)
    )
    torch.testing.assert_close(*gradients, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("corpus", CORPORA)
def test_the_variational_loss_learns_from_labels(corpus):
    make, columns = CORPORA[corpus]
    model = scaleda.LogisticLDA(loss="variational", folds=0).fit(make(), **columns, label="topic")
    assert model.evaluate(make(seed=1))["groups"]["accuracy"] > 0.95


def test_validation_without_labels_prefers_topics_to_a_collapse(tmp_path):
    job = prepare(
        make_dataset(documents(), tmp_path, text="text"), topics=4, epochs=3, validation=0.3
    ).job
    trainer = Trainer(job, Communicator())
    trainer.run()
    model = trainer.model
    batch = on_device(model, job.sample(job.validation), None)
    with torch.no_grad():
        scores = [model.validation_metrics(model.validation_sums(batch))["score"]]
        for collapsed in ([30.0, 0, 0, 0], [0.0, 0, 0, 0]):
            model.encoder.table.weight[:] = torch.tensor(collapsed)
            scores.append(model.validation_metrics(model.validation_sums(batch))["score"])
    assert scores[0] > max(scores[1:])


def labels_of(table, key, column, keep):
    return {row[key]: row[column] for row in table.select([key, column]).to_pylist() if keep(row)}


@pytest.mark.parametrize(
    ("corpus", "level"), [("tweets", "groups"), ("pins", "items"), ("tweets", "both")]
)
def test_a_few_labels_suffice(corpus, level):
    make, columns = CORPORA[corpus]
    table = make(160)
    labels = {
        "group_labels": labels_of(table, "author", "topic", lambda row: int(row["author"][1:]) < 8),
        "item_labels": labels_of(table, "id", "own_topic", lambda row: row["id"] % 25 == 0),
    }
    given = {
        key: value
        for key, value in labels.items()
        if level in ("both", key.replace("_labels", "s"))
    }
    model = scaleda.LogisticLDA().fit(table, **columns, **given)
    figures = model.evaluate(make(seed=1), label="topic", item_label="own_topic")
    assert figures["groups"]["accuracy"] > 0.95
    assert figures["items"]["accuracy"] > 0.88


@pytest.mark.parametrize("corpus", CORPORA)
def test_an_extra_topic_discovers_what_the_labels_miss(corpus):
    make, columns = CORPORA[corpus]
    table, key = make(160), columns.get("group", "id")
    known = labels_of(
        table, key, "topic", lambda row: row["topic"] != "space" and int(row[key][1:]) < 80
    )
    model = scaleda.LogisticLDA(topics=4, folds=0).fit(table, **columns, group_labels=known)
    new = make(40, seed=1)
    groups = model.assign(new).groups
    truth = labels_of(new, key, "topic", lambda row: True)
    expected = [truth[group].replace("space", "t3") for group in groups["group_id"].to_pylist()]
    assert np.mean(np.array(groups["topic"]) == expected) >= 0.95
    assert "t3" not in groups["label"].to_pylist()


@pytest.mark.parametrize("corpus", ["documents", "tweets"])
def test_seed_words_name_the_topics(corpus, cli, tmp_path):
    make, columns = CORPORA[corpus]
    (tmp_path / "seeds.yaml").write_text(
        "baseball: [Umpire, no, zzz]\ncooking: garlic\nspace: [orbit]\n"
    )
    flags = [word for part, name in columns.items() for word in (f"--{part}", name)]
    outcome = cli(
        "train", "logistic-lda", write(make(), tmp_path / "rows.parquet"), *flags, "topics=4",
        "--seed-words", tmp_path / "seeds.yaml", "--out", tmp_path / "model", "--no-track",
    )  # fmt: skip
    assert "'zzz'" in outcome.err
    topics = scaleda.load(tmp_path / "model").topics_
    assert [topic["topic"] for topic in topics] == ["baseball", "cooking", "space", "t3"]
    for topic, words in zip(topics, WORDS.values(), strict=True):
        assert set(topic["words"][:5]) <= {*words, "pitch"}


def test_word_vectors_from_a_file_carry_over_to_words_with_no_label(tmp_path):
    """Only the file says that `pluto` is like `orbit`: no labelled text holds it."""
    lines = [
        f"{word} {' '.join(map(str, 3 * np.eye(4)[topic]))}"
        for topic, name in enumerate(TOPICS)
        for word in WORDS[name] + (["pluto"] if name == "space" else [])
    ]
    (tmp_path / "glove.txt").write_text("\n".join(lines))
    table = tweets().select(["author", "text", "topic"])
    table = pa.concat_tables(
        [table, pa.table({"author": ["x"], "text": ["pluto"], "topic": pa.nulls(1, pa.string())})]
    )
    model = scaleda.LogisticLDA(word_vectors=str(tmp_path / "glove.txt"))
    model.fit(table, text="text", group="author", label="topic")
    assert model.predict({"text": ["pluto"], "author": ["y"]}).tolist() == ["space"]


class Gated(torch.nn.Module):
    def __init__(self, inputs, topics, width=8):
        super().__init__()
        self.gates, self.out = torch.nn.Linear(inputs, 2 * width), torch.nn.Linear(width, topics)
        self.dropout = torch.nn.Dropout(0.1)

    def forward(self, x):
        return self.out(self.dropout(torch.nn.functional.glu(self.gates(x))))


@pytest.mark.parametrize("corpus", CORPORA)
def test_an_own_encoder_trains_and_loads_only_on_request(corpus, tmp_path):
    make, columns = CORPORA[corpus]
    first, second = (
        scaleda.LogisticLDA(encoder=Gated, encoder_arguments={"width": 16}, folds=0).fit(
            make(), **columns, label="topic"
        )
        for _ in range(2)
    )
    assert first.evaluate(make(seed=1))["groups"]["accuracy"] > 0.95
    first.save(tmp_path)
    with pytest.raises(ScaledaError, match=r"Gated.*trust"):
        scaleda.load(tmp_path)
    for other in (second, scaleda.load(tmp_path, trust_code=True)):
        np.testing.assert_array_equal(other.transform(make(8)), first.transform(make(8)))


@pytest.mark.parametrize(
    "preset", sorted((ROOT / "conf/presets").glob("logistic*.yaml")), ids=lambda p: p.stem
)
def test_the_papers_presets_train(preset, cli, tmp_path):
    make, columns = CORPORA["pins" if "images" in preset.stem else "documents"]
    labels = {} if "unsupervised" in preset.stem else {"label": "topic"}
    flags = [word for part, name in (columns | labels).items() for word in (f"--{part}", name)]
    rows = write(make(), tmp_path / "rows.parquet")
    cli(
        "train",
        "logistic-lda",
        rows,
        *flags,
        "--config",
        preset,
        "epochs=2",
        "folds=0",
        "--out",
        tmp_path / "model",
        "--no-track",
    )
    losses = [epoch["loss"] for epoch in saved_model(tmp_path / "model").manifest.history]
    assert np.isfinite(losses).all()
    assert losses[0] != losses[1]


@pytest.mark.parametrize(
    ("labels", "settings", "message"),
    [
        (None, {}, "no labels.*topics=K"),
        (["a"] * 4, {}, "only the label 'a'"),
        (["a", "b", "c", "d"], {"topics": 3}, "fewer than the 4"),
        ([0.5, 0.7, 0.5, 1.0], {"topics": 3}, "tags or numbers.*the model tam"),
        ([["a"], ["b"], [], ["a", "b"]], {"topics": 3}, "tags or numbers.*the model tam"),
        (["a", "b"] * 2, {"encoder": "nowhere:Net"}, "Cannot build the encoder"),
        (["a", "b"] * 2, {"encoder": "torch.nn:Identity"}, "must be a torch.nn.Module that maps"),
        (None, {"seed_words": {"x": ["absent"], "y": ["cat"]}}, "No seed word of 'x'"),
    ],
)
def test_what_does_not_fit_the_model_is_explained(labels, settings, message):
    with pytest.raises(ScaledaError, match=message):
        scaleda.LogisticLDA(**settings).fit(["cat", "dog", "cat dog", "bird"], labels)


@pytest.mark.parametrize("corpus", ["tweets", "pins"])
def test_an_extra_topic_finds_items_that_hide_in_labelled_groups(corpus):
    make, columns = CORPORA[corpus]
    table = make(240, purity=0.5).filter(pc.field("topic") != "space")
    model = scaleda.LogisticLDA(topics=4, folds=0).fit(table, **columns, label="topic")
    expected = [topic.replace("space", "t3") for topic in table["own_topic"].to_pylist()]
    found = model.predict(table) == expected
    assert found.mean() > 0.9
    assert found[np.array(expected) == "t3"].mean() > 0.8


def test_whole_numbers_saved_with_a_point_are_classes():
    model = scaleda.LogisticLDA(epochs=1, folds=0).fit(["cat", "dog", "emu"], ["1.0", "2.0", None])
    assert model.predict(["dog"]).tolist() == ["2.0"]


@pytest.mark.parametrize(("classes", "hidden"), [(128, (256, 128)), (129, ())])
def test_no_default_layer_is_narrower_than_the_classes(classes, hidden):
    sizes = {"groups": 1000, "labelled_groups": 1000, "rows": 9000, "words": 0}
    stats = DatasetStats(
        kind="vector", vector_length=8, classes=list(map(str, range(classes))), **sizes
    )
    assert defaults(stats, Settings())["hidden"] == hidden


class Tied(torch.nn.Module):
    def __init__(self, inputs, topics, dtype="float32"):
        super().__init__()
        self.first, self.second = torch.nn.Linear(inputs, inputs), torch.nn.Linear(inputs, inputs)
        self.second.weight, self.out = self.first.weight, torch.nn.Linear(inputs, topics)
        self.to(getattr(torch, dtype))

    def forward(self, x):
        return self.out(x + self.second(self.first(x).relu()))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_tied_and_bfloat16_weights_are_checkpointed_and_saved(dtype, cli, tmp_path):
    rows, columns = (
        write(pins(), tmp_path / "rows.parquet"),
        flags(**CORPORA["pins"][1], label="topic"),
    )
    own = f"encoder={__name__}:Tied", f"encoder_arguments={{dtype: {dtype}}}", "learning_rate=0.02"
    folder = cli(
        "train", "logistic-lda", rows, *columns, *own, "epochs=3", "folds=0", "--no-track"
    ).out.strip()
    model = scaleda.load(folder, trust_code=True)
    assert model.score(pins(seed=1)) > 0.95
    assert saved_model(model).weights.module.encoder.network.own.module.out.weight.dtype == getattr(
        torch, dtype
    )
