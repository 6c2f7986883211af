"""Running a command beside another run, or again after something has changed."""

from pathlib import Path

import pytest
from PIL import Image

from scaleda.errors import ScaledaError
from scaleda.storage.lease import Lease
from scaleda.storage.location import Location
from scaleda.storage.manifest import damaged_files, published_files
from scaleda.storage.output import OutputFolder
from scaleda.workflows.named_files import digests_of_named_files
from tests.corpora import tweets
from tests.support import flags, write

COLUMNS = flags(text="text", group="author", id="id", label="topic")
QUICK = ["epochs=1", "folds=0", "word_dimensions=4", "--no-track"]


@pytest.fixture(params=["shard", "train", "score", "nightly"])
def writer(request, tweet_model_folder, tmp_path):
    """A command that writes into `out`, the folder that it fills, and one of its files."""
    rows, out = write(tweets(20), tmp_path / "rows.parquet"), tmp_path / "out"
    night = ["--date", "2026-01-01", "--no-track"]
    command, folder, name = {
        "shard": (["shard", rows, *COLUMNS], out, "shards/part-00000.arrow"),
        "train": (["train", "logistic-lda", rows, *COLUMNS, *QUICK], out, "weights.safetensors"),
        "score": (["score", tweet_model_folder, rows], out, "items/part-00000.parquet"),
        "nightly": (
            ["nightly", tweet_model_folder, rows, *night],
            out / "date=2026-01-01",
            "items/part-00000.parquet",
        ),
    }[request.param]
    return [*command, "--out", out], folder, folder / name


def test_a_second_writer_is_refused_and_the_first_publishes_everything(writer, cli, monkeypatch):
    command, folder, _ = writer
    publish, refusals = OutputFolder.publish, []

    def publish_after_a_rival_has_tried(output, *arguments):
        if output.folder.path == str(folder):
            monkeypatch.undo()
            refusals.append(cli(*command, "--overwrite", status=2).err)
        publish(output, *arguments)

    with monkeypatch.context() as monkeypatch:
        monkeypatch.setattr(OutputFolder, "publish", publish_after_a_rival_has_tried)
        cli(*command)
    assert ["Another run holds the lease" in said for said in refusals] == [True]
    assert published_files(Location.of(folder))
    assert not damaged_files(Location.of(folder))
    assert not list(folder.rglob("_*"))


def test_saving_and_renaming_take_the_lease_too(tweet_model, cli, tmp_path):
    tweet_model.save(tmp_path)
    with Lease(Location.of(tmp_path)):
        with pytest.raises(ScaledaError, match="holds the lease"):
            tweet_model.save(tmp_path, overwrite=True)
        assert "holds the lease" in cli("topics", "rename", tmp_path, "space", "x", status=2).err


def test_a_rerun_restores_a_file_that_was_deleted_or_cut(writer, cli):
    command, _, file = writer
    cli(*command)
    content = file.read_bytes()
    file.unlink()
    assert "has lost" in cli(*command).err
    assert file.read_bytes() == content
    if file.suffix != ".safetensors":  # a model is refused by its checksum instead
        file.write_bytes(content[:-20])
        assert "has lost" in cli(*command).err
        assert file.read_bytes() == content


ENCODER = """
import torch
class Net(torch.nn.Linear):
    def __init__(self, inputs, topics, table=None):
        super().__init__(inputs, topics)
"""


@pytest.mark.parametrize(
    ("name", "content", "edit", "arguments"),
    [
        ("v.txt", "orbit 1 2\n", "oven 2 1\n", ["word_vectors=v.txt"]),
        ("s.yaml", "space: orbit\n", "cooking: oven\n", ["--seed-words", "s.yaml"]),
        ("c.yaml", "alpha: 0.5\n", "seed: 1\n", ["--config", "c.yaml"]),
        ("g.csv", "id,label\ng0,a\ng1,b\n", "g2,a\n", ["--group-labels", "g.csv"]),
        ("i.csv", "id,label\n0,space\n", "1,space\n", ["--item-labels", "i.csv"]),
        ("edited_net.py", ENCODER, "# edited", ["encoder=edited_net:Net"]),
        ("t.txt", "1", "2", ["encoder=plain_net:Net", "encoder_arguments={table: t.txt}"]),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_editing_a_file_that_the_command_names_gives_a_new_model(
    name, content, edit, arguments, cli, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("plain_net.py").write_text(ENCODER)
    Path(name).write_text(content)
    command = [
        "train",
        "logistic-lda",
        write(tweets(8), "rows.parquet"),
        *COLUMNS,
        *QUICK,
        *arguments,
    ]
    first = cli(*command).out
    assert cli(*command).out == first
    Path(name).write_text(content + edit)
    assert cli(*command).out != first


def test_every_file_of_an_embedders_folder_counts(tmp_path):
    (tmp_path / "pooling").mkdir()
    digests = []
    for content in ("a", "b"):
        (tmp_path / "pooling/config.json").write_text(content)
        digests.append(digests_of_named_files({"embedder": str(tmp_path)}))
    assert digests[0] != digests[1]
    assert digests_of_named_files({"embedder": "timm/resnet18.a1_in1k"}) == []


def test_a_picture_that_a_table_names_is_part_of_the_input(cli, tmp_path):
    (tmp_path / "pins.csv").write_text("file\na.png\n")
    command = ["shard", tmp_path / "pins.csv", "--image", "file", "--out", tmp_path / "out"]
    Image.new("L", (4, 4)).save(tmp_path / "a.png")
    cli(*command)
    Image.new("RGB", (9, 9), "red").save(tmp_path / "a.png")
    assert "made from other inputs" in cli(*command, status=2).err
