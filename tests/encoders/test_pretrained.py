"""With the real pretrained networks. `make test-embedders` installs and downloads them."""

import importlib.util
import io
import sys

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image, ImageDraw

import scaleda
from scaleda.encoders.pretrained.embedder import Embedder
from tests.corpora import tweets
from tests.fetch_embedders import SENTENCES
from tests.support import assert_same_scores, flags, read_scores, write

PINS = {"image": "image", "group": "board", "id": "id"}


def needs(module):
    return pytest.mark.skipif(not importlib.util.find_spec(module), reason=f"needs {module}")


def pictures(boards, seed=0):
    """Boards of three pictures each, of stripes or of dots."""
    random, rows = np.random.default_rng(seed), []
    for number in range(3 * boards):
        pattern = ["stripes", "dots"][number // 3 % 2]
        picture = Image.new("RGB", (64, 48), tuple(random.integers(150, 256, 3)))
        draw = ImageDraw.Draw(picture)
        for step in range(0, 64, int(random.integers(6, 10))):
            if pattern == "stripes":
                draw.line([step, 0, step, 48], "black", 2)
            else:
                draw.circle(tuple(random.integers(48, size=2)), 4, "black")
        content = io.BytesIO()
        picture.convert("L" if number % 4 == 0 else "RGB").save(
            content, ["PNG", "JPEG"][number % 2]
        )
        rows.append(
            {
                "id": number,
                "board": f"b{number // 3}",
                "image": content.getvalue(),
                "pattern": pattern,
            }
        )
    return pa.Table.from_pylist(rows)


@needs("timm")
def test_images_are_embedded_once_and_the_model_needs_no_hub(cli, tmp_path, monkeypatch):
    cli(
        "shard",
        write(pictures(12), tmp_path / "pins.parquet"),
        *flags(**PINS, label="pattern"),
        "--out",
        tmp_path / "data",
    )
    command = [
        "train",
        "logistic-lda",
        tmp_path / "data",
        "embedder=timm/resnet18.a1_in1k",
        "--no-track",
    ]
    assert "Embedding 36 rows" in cli(*command, "--out", tmp_path / "model").err
    assert "Embedding" not in cli(*command, "seed=1").err

    monkeypatch.delattr(Embedder, "fetch")
    monkeypatch.delattr("timm.models._builder.load_pretrained")
    new, model = pictures(6, seed=1), scaleda.load(tmp_path / "model")
    assert model.predict(new).tolist() == new["pattern"].to_pylist()
    cli(
        "score", tmp_path / "model", write(new, tmp_path / "new.parquet"), "--out", tmp_path / "out"
    )
    assert_same_scores(read_scores(tmp_path / "out", "items"), model.assign(new).items)
    assert all(topic["typical"] and not topic["words"] for topic in model.topics_)


@needs("timm")
@pytest.mark.engines
def test_ray_embeds_as_one_process_does_and_the_pyfunc_takes_raw_images(cli, tmp_path):
    import mlflow

    from scaleda.integrations.mlflow import store

    known, new = write(pictures(12), tmp_path / "pins.parquet"), pictures(6, seed=1)
    choices = *flags(**PINS), "topics=2", "epochs=5", "--register", "pins"
    uri = cli("train", "logistic-lda", known, *choices).out.strip()
    rows = write(new, tmp_path / "new.parquet")
    cli("shard", rows, *flags(**PINS), "--shards", 2, "--out", tmp_path / "data")
    outcome = cli("score", uri, tmp_path / "data", "--workers", 2, "--out", tmp_path / "out")
    assert "Embedding 18 rows" in outcome.err
    with store.connect():
        answer = mlflow.pyfunc.load_model(uri).predict(new.to_pandas())
    assert_same_scores(pa.table(answer), read_scores(tmp_path / "out", "items"), tolerance=1e-4)
    assert scaleda.load(uri).evaluate(new, label="pattern")["groups"]["nmi"] == pytest.approx(1)


@needs("sentence_transformers")
@pytest.mark.parametrize("group", ["author", None])
def test_a_sentence_encoder_knows_words_that_training_never_saw(group, tmp_path):
    model = scaleda.LogisticLDA(embedder=SENTENCES)
    model.fit(tweets(40, purity=1), text="text", group=group, label="topic").save(tmp_path)
    assert not {file.suffix for file in tmp_path.rglob("*")} & {".bin", ".pt", ".pkl"}
    new = {
        "text": ["astronauts flew to mars", "bake a lasagna", "", "the and"],
        "author": list("abcd"),
    }
    for each in (model, scaleda.load(tmp_path)):
        items = each.assign(new).items
        assert items["topic"].to_pylist()[:2] == ["space", "cooking"]
        assert items["status"].to_pylist() == ["ok", "ok", "no_evidence", "no_evidence"]
    assert "garlic" in model.topics_[1]["words"][:8]


@needs("timm")
def test_an_unknown_network_is_explained():
    with pytest.raises(scaleda.ScaledaError, match="cannot load the embedder 'resnet19'"):
        scaleda.LogisticLDA(2, embedder="resnet19").fit(pictures(2), **PINS)


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    monkeypatch.delitem(sys.modules, "scaleda.encoders.pretrained.images", raising=False)
    with pytest.raises(scaleda.ScaledaError, match=r'pip install "\.\[images\]"'):
        scaleda.LogisticLDA(2).fit(pictures(2), **PINS)
