import shutil

import pytest

import scaleda
from scaleda.text import tokeniser
from tests.corpora import tweets
from tests.support import assert_same_scores, make_dataset, read_scores


@pytest.mark.parametrize("name", ["weights.safetensors", "vocabulary.json", "topics.json"])
def test_an_altered_model_file_is_refused_by_name(name, tweet_model_folder, tmp_path):
    file = shutil.copytree(tweet_model_folder, tmp_path / "model") / name
    file.write_bytes(file.read_bytes()[:-2] + b"!!")
    with pytest.raises(scaleda.ScaledaError, match=f"{name} was cut or altered"):
        scaleda.load(file.parent)


def test_words_of_another_tokeniser_are_not_used(
    tweet_model, tweet_model_folder, cli, tmp_path, monkeypatch
):
    new = tweets(8, seed=1)
    with monkeypatch.context() as patch:
        patch.setattr(tokeniser, "VERSION", 0)
        patch.setattr(tokeniser, "_LONGEST_WORD", 3)
        dataset = make_dataset(new, tmp_path, text="text", group="author", id="id")
    cli("score", tweet_model_folder, dataset.folder, "--out", tmp_path / "scores")
    assert_same_scores(read_scores(tmp_path / "scores", "items"), tweet_model.assign(new).items)


def test_another_version_of_the_tokeniser_is_refused_where_it_would_decide_the_words(
    tweet_model_folder, cli, tmp_path, monkeypatch
):
    dataset = make_dataset(tweets(8), tmp_path, text="text", group="author", label="topic")
    monkeypatch.setattr(tokeniser, "VERSION", 2)
    assert "Shard the rows again" in cli("train", "logistic-lda", dataset.folder, status=2).err
    assert "version 1 of the tokeniser" in cli("topics", tweet_model_folder, status=2).err
