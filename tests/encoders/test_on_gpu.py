"""Embedding and fine-tuning on a GPU, simulated or real."""

import numpy as np
import pyarrow as pa
import pytest
import torch

import scaleda
from scaleda.encoders.pretrained.embedder import Embedder
from scaleda.estimators.base import saved_model
from scaleda.ops.torch import torch_backend
from tests.corpora import tweets
from tests.encoders.networks import WINDOW, save_images, save_sentences
from tests.encoders.test_pretrained import needs, pictures
from tests.support import assert_same_scores, flags, read_scores, write

pytest.importorskip("sentence_transformers")
TWEETS = {"text": "text", "group": "author", "id": "id", "label": "topic"}
TEXTS = pa.table({"text_0": [*tweets(8)["text"].to_pylist(), "", "oven rocket " * WINDOW]})


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return save_sentences(tmp_path_factory.mktemp("sentences"))


def vectors(embedder, rows, *arguments):
    return np.array(embedder.embed(rows, *arguments).to_pylist())


@pytest.mark.parametrize("kind", ["text", pytest.param("image", marks=needs("timm"))])
def test_in_32_bits_the_vectors_are_the_cpus_and_come_in_one_download(kind, gpu, tiny, tmp_path):
    embedder = Embedder.fetch(tiny if kind == "text" else save_images(tmp_path), kind)
    rows = TEXTS if kind == "text" else pa.table({"image": list(pictures(2)["image"])})
    expected = vectors(embedder, rows, "cpu")
    np.testing.assert_allclose(vectors(embedder, rows, gpu.name, False), expected, atol=1e-4)
    with gpu.counting() as counts:
        embedder.embed(rows, gpu.name)
    assert counts["downloads"] == 1


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_in_16_bits_the_vectors_are_near(device, tiny, monkeypatch):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    embedder = Embedder.fetch(tiny, "text")
    exact = vectors(embedder, TEXTS, "cpu")
    monkeypatch.setattr(torch_backend(device), "has_bfloat16", True)
    assert 1e-6 < abs(vectors(embedder, TEXTS, device) - exact).max() < 0.02 * abs(exact).max()


def test_a_gpu_embeds_many_pieces_at_once(gpu, tiny, cli, tmp_path, monkeypatch):
    scaleda.LogisticLDA(embedder=tiny, epochs=2).fit(tweets(24), **TWEETS).save(tmp_path / "model")
    rows, calls, embed = write(tweets(24, seed=1), tmp_path / "rows.parquet"), [], Embedder.embed
    monkeypatch.setattr("scaleda.recipes.embed.PIECE_ROWS", 50)
    monkeypatch.setattr(torch_backend(gpu.name), "has_bfloat16", False)
    cli("score", tmp_path / "model", rows, "--out", tmp_path / "cpu")
    monkeypatch.setattr(Embedder, "embed", lambda *a: calls.append(a[2]) or embed(*a))
    cli("score", tmp_path / "model", rows, "--out", tmp_path / "gpu", "--gpu")
    assert calls == [gpu.name]
    assert_same_scores(*(read_scores(tmp_path / d, "items") for d in ("cpu", "gpu")), 1e-3)


def test_fine_tuning_learns_on_a_gpu(gpu, tiny, cli, tmp_path):
    command = (
        "train",
        "logistic-lda",
        write(tweets(24), tmp_path / "rows.parquet"),
        *flags(**TWEETS),
    )
    settings = f"embedder={tiny}", "finetune=true", "finetune_learning_rate=0.01", "epochs=2"
    cli(*command, *settings, "--gpu", "--no-track", "--out", tmp_path / "model")
    tuned = saved_model(tmp_path / "model").embedders["text"]
    change = vectors(tuned, TEXTS, "cpu") - vectors(Embedder.fetch(tiny, "text"), TEXTS, "cpu")
    assert 0.1 < abs(change).max() < np.inf


@needs("onnxruntime")
def test_a_quantised_network_says_that_a_gpu_cannot_help(gpu, tiny, cli, tmp_path):
    model = scaleda.LogisticLDA(embedder=tiny, quantise=True, epochs=1).fit(tweets(20), **TWEETS)
    model.save(tmp_path / "model")
    rows = write(tweets(4), tmp_path / "rows.parquet")
    said = cli("score", tmp_path / "model", rows, "--out", tmp_path / "out", "--gpu").err
    assert "A GPU cannot help to embed" in said
