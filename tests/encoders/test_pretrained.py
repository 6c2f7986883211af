"""With the real pretrained networks. `make test-embedders` installs and downloads them."""

import importlib.util
import io
import os
import re
import sys

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image, ImageDraw

import scaleda
from scaleda.encoders.pretrained.embedder import Embedder
from scaleda.estimators.base import saved_model
from tests.corpora import sentence, tweets
from tests.encoders.networks import WINDOW, save_images, save_sentences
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
    assert {"words", "terms"} & saved_model(model).weights.module.encoder.inputs.keys()

    student = model.distill(tweets(60, seed=1))
    assert not saved_model(student).embedders
    assert student.score(tweets(seed=2, purity=1)) > 0.95


@needs("timm")
def test_an_unknown_network_is_explained():
    with pytest.raises(scaleda.ScaledaError, match="cannot load the embedder 'resnet19'"):
        scaleda.LogisticLDA(2, embedder="resnet19").fit(pictures(2), **PINS)


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    monkeypatch.delitem(sys.modules, "scaleda.encoders.pretrained.images", raising=False)
    with pytest.raises(scaleda.ScaledaError, match=r'pip install "\.\[images\]"'):
        scaleda.LogisticLDA(2).fit(pictures(2), **PINS)


def vectors(embedder, texts):
    return np.stack(embedder.embed(pa.table({"text_0": texts}), "cpu").tolist())


@needs("sentence_transformers")
def test_a_long_text_is_read_to_its_end_and_an_old_model_says_that_it_cuts(tmp_path, caplog):
    from sentence_transformers import SentenceTransformer

    embedder = Embedder.fetch(save_sentences(tmp_path), "text")
    texts = ["oven " * WINDOW + "rocket " * WINDOW, "oven " * 2 * WINDOW, "oven", "x.png", ""]
    plain, whole = SentenceTransformer(str(tmp_path)).encode(texts), vectors(embedder, texts)
    assert abs(plain[0] - plain[1]).max() < 1e-5 < 0.1 < abs(whole[0] - whole[1]).max()
    np.testing.assert_allclose(whole[2:], [*plain[2:4], np.zeros(16)], atol=1e-5)

    old = Embedder("text", {n: c for n, c in embedder.files.items() if n != "reads_pieces"})
    np.testing.assert_allclose(vectors(old, texts), plain, atol=1e-5)
    assert f"2 of 5 texts were cut at {WINDOW} tokens" in caplog.text


@needs("sentence_transformers")
@pytest.mark.parametrize(
    ("name", "listed", "given", "expected"),
    [
        ("listed", {"query": "query: ", "passage": "week "}, None, "query: "),
        ("e5-small-v2", {}, None, "query: "),
        ("e5-small-v2", {}, "today ", "today "),
    ],
)
def test_a_text_is_read_after_the_networks_prompt(name, listed, given, expected, tmp_path):
    from sentence_transformers import SentenceTransformer

    folder = save_sentences(tmp_path / name, **listed)
    found = vectors(Embedder.fetch(folder, "text", given), ["oven"])
    np.testing.assert_allclose(
        found, SentenceTransformer(folder).encode([f"{expected}oven"]), atol=1e-5
    )


@needs("timm")
def test_a_timm_network_keeps_its_model_args(tmp_path):
    import timm

    theirs = timm.create_model(f"local-dir:{save_images(tmp_path)}", pretrained=True).eval()
    rows, ours = pictures(1), Embedder.fetch(str(tmp_path), "image")
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(theirs))
    pixels = transform(Image.open(io.BytesIO(rows["image"][0].as_py())).convert("RGB"))
    np.testing.assert_allclose(
        ours.embed(rows, "cpu")[0].as_py(), theirs(pixels[None])[0].detach(), atol=1e-5
    )


@needs("timm")
def test_a_picture_and_its_caption_each_tell_half_of_the_label(tmp_path):
    def captioned(boards, seed):
        random, rows = np.random.default_rng(seed), pictures(boards, seed).to_pandas()
        topics = random.choice(["cooking", "space"], len(rows))
        captions = [sentence(random, topic, 8) for topic in topics]
        return rows.assign(caption=captions, label=rows.pattern + " " + topics)

    known, new = captioned(20, 0), captioned(12, 1)
    alone = [
        scaleda.LogisticLDA().fit(known, label="label", **part).score(new, new.label)
        for part in ({"text": "caption"}, {"image": "image"})
    ]
    known.loc[:3, "image"], known.loc[3:6, "caption"] = None, None
    both = scaleda.LogisticLDA(embedder=SENTENCES).fit(
        known, text="caption", image="image", label="label"
    )
    both.save(tmp_path)
    model = scaleda.load(tmp_path)
    assert saved_model(model).embedders.keys() == {"text", "image"}
    assert max(alone) < 0.7 < 0.9 < model.score(new, new.label)
    blank = {"caption": ["rocket orbit", None, None], "image": [None, new.image[0], None]}
    items = model.assign(blank).items.to_pylist()
    assert ("space" in items[0]["topic"], "stripes" in items[1]["topic"]) == (True, True)
    assert [item["status"] for item in items] == ["ok", "ok", "no_evidence"]


@needs("sentence_transformers")
def test_interrupted_embedding_goes_on_and_says_how_long_is_left(cli, tmp_path, monkeypatch):
    rows, calls, embed = tweets(40), [], Embedder.embed
    monkeypatch.setattr("scaleda.recipes.embed.PIECE_ROWS", 50)
    monkeypatch.setattr("scaleda.recipes.embed.PROGRESS_SECONDS", 0)
    monkeypatch.setattr("scaleda.dataset.shard_writer.BLOCK_BYTES", 8000)
    command = ["train", "logistic-lda", write(rows, tmp_path / "rows.parquet"), "--no-track"]
    command += [*flags(text="text", group="author", label="topic"), "epochs=1"]
    command += [f"embedder={save_sentences(tmp_path / 'tiny')}", "--out"]

    def dying(embedder, rows, *arguments):
        calls.append(len(rows))
        if sum(calls) > 100:
            raise OSError("the machine is lost")
        return embed(embedder, rows, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Embedder, "embed", dying)
        cli(*command, tmp_path / "resumed", status=2)
    said = cli(*command, tmp_path / "resumed").err
    assert "of which an earlier run did 100" in said
    assert re.search(rf"Embedded 150 of {len(rows)} rows, 0:00:\d\d left", said)
    monkeypatch.setattr("scaleda.recipes.embed.PIECE_ROWS", 1000)
    cli(*command, tmp_path / "unbroken")
    first, second = (scaleda.load(tmp_path / n).transform(rows) for n in ("resumed", "unbroken"))
    np.testing.assert_allclose(first, second, atol=1e-3)


@needs("onnxruntime")
def test_8_bit_weights_give_near_vectors_that_depend_on_their_own_text_alone(tmp_path):
    network = save_sentences(tmp_path / "network")
    columns = {"text": "text", "group": "author", "label": "topic"}
    scaleda.LogisticLDA(embedder=network, quantise=True, epochs=1).fit(tweets(20), **columns).save(
        tmp_path / "model"
    )
    embedder = saved_model(tmp_path / "model").embedders["text"]
    long = sentence(np.random.default_rng(0), "space", 3 * WINDOW)
    rows = pa.table({"text_0": ["orbit", None, long, "oven garlic butter", "orbit", "bat"]})

    def vectors(embedder, rows):
        return np.array(embedder.embed(rows, "cpu").to_pylist())

    together, exact = vectors(embedder, rows), vectors(Embedder.fetch(network, "text"), rows)
    assert 0 < abs(together - exact).max() < 0.02 * abs(exact).max()
    np.testing.assert_array_equal(vectors(embedder, rows[5:]), together[5:])
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
    assert not any(b"site-packages" in content for content in embedder.files.values())


@needs("sentence_transformers")
def test_a_repeated_text_is_tokenised_and_embedded_once(tmp_path, monkeypatch):
    embedder, seen = Embedder.fetch(save_sentences(tmp_path), "text"), []
    vectors(embedder, ["loads"])
    kind = type(embedder._network.network.tokenizer)
    tokenise = kind.__call__

    def watched(self, text, **keywords):
        seen.extend(text)
        return tokenise(self, text, **keywords)

    monkeypatch.setattr(kind, "__call__", watched)
    first, other, again = embedder.embed(pa.table({"text_0": ["oven", "orbit", "oven"]}), "cpu")
    assert sorted(seen) == ["orbit", "oven"]
    assert first == again != other
