import itertools
import shutil
from pathlib import Path

import pyarrow as pa
import pytest
from pyarrow import fs

from scaleda import ScaledaError
from scaleda.storage import home, remote
from scaleda.storage.location import Location
from scaleda.storage.manifest import Manifest
from scaleda.storage.output import OutputFolder


class Notes(Manifest):
    FORMAT = "scaleda notes"


def publish(folder, request, files, overwrite=False):
    with OutputFolder.claim(Location.of(folder), Notes, request, overwrite) as output:
        for name, content in files.items():
            output.file(name).write(content.encode())
        output.publish(Notes(), files)


def is_done(folder, request):
    with OutputFolder.claim(Location.of(folder), Notes, request, overwrite=False) as output:
        return output.is_published


def contents(folder):
    files = (f for f in folder.rglob("*") if f.is_file() and f.name != "manifest.json")
    return {file.relative_to(folder).as_posix(): file.read_text() for file in files}


def test_the_same_request_is_done_and_another_is_refused(tmp_path):
    publish(tmp_path, "one", {"a": "1"})
    assert is_done(tmp_path, "one")
    with pytest.raises(ScaledaError, match="--overwrite"):
        publish(tmp_path, "two", {"a": "2"})


def test_overwriting_removes_only_what_the_old_manifest_lists(tmp_path):
    publish(tmp_path, "one", {"a": "1", "sub/b": "1", "gone/c": "1"})
    (tmp_path / "sub/mine").write_text("precious")
    publish(tmp_path, "two", {"a": "2"}, overwrite=True)
    assert contents(tmp_path) == {"a": "2", "sub/mine": "precious"}
    assert not (tmp_path / "gone").exists()


@pytest.mark.parametrize("name", ["a", "manifest.json"])
def test_a_file_of_the_users_is_never_replaced(name, tmp_path):
    (tmp_path / name).write_text("precious")
    with pytest.raises(ScaledaError, match="did not write"):
        publish(tmp_path, "one", {"a": "1"}, overwrite=True)
    assert (tmp_path / name).read_text() == "precious"


def replace_until(step, fault, folder, patch, is_copied=False):
    """Replace an output, with a fault at this one of its 7 moves."""
    publish(folder, "one", {"a": "1", "b": "1"})
    output = OutputFolder(Location.of(folder), "two", is_published=False)
    output.file("a").write(b"2")
    output.file("c").write(b"2")
    move, count = Location.move, itertools.count()

    def failing(self, target):
        if not self.name.endswith(".draft") and next(count) == step:
            if is_copied:
                Path(target.path).parent.mkdir(exist_ok=True)
                shutil.copy(self.path, target.path)
            raise fault
        move(self, target)

    with patch.context() as own, pytest.raises(fault):  # noqa: PT012
        own.setattr(Location, "move", failing)
        output.publish(Notes(), "ac")
    return output


@pytest.mark.parametrize("step", range(7))
@pytest.mark.parametrize("is_copied", [False, True], ids=["before a move", "within one"])
def test_a_failed_publication_is_undone(step, is_copied, tmp_path, monkeypatch):
    replace_until(step, OSError, tmp_path, monkeypatch, is_copied)
    assert is_done(tmp_path, "one")
    assert {k: v for k, v in contents(tmp_path).items() if "/" not in k} == {"a": "1", "b": "1"}


@pytest.mark.parametrize("step", range(7))
@pytest.mark.parametrize("is_copied", [False, True], ids=["before a move", "within one"])
def test_a_killed_publication_never_looks_whole_and_is_finished_later(
    step, is_copied, tmp_path, monkeypatch
):
    replace_until(step, KeyboardInterrupt, tmp_path, monkeypatch, is_copied)
    assert Notes.is_at(Location.of(tmp_path)) == (step == 0 or (is_copied and step == 6))
    assert is_done(tmp_path, "two")
    assert contents(tmp_path) == {"a": "2", "c": "2"}


def test_staged_files_that_were_removed_after_a_kill_cost_no_earlier_output(tmp_path, monkeypatch):
    for step, folder in ((0, tmp_path / "before"), (5, tmp_path / "during")):
        replace_until(step, KeyboardInterrupt, folder, monkeypatch).file("c").delete()
    assert is_done(tmp_path / "before", "one")
    with pytest.raises(ScaledaError, match="replaced/"):
        is_done(tmp_path / "during", "two")


def test_a_file_that_the_driver_does_not_see_is_never_published(tmp_path):
    publish(tmp_path, "one", {"a": "1"})
    output = OutputFolder(Location.of(tmp_path), "two", is_published=False)
    with pytest.raises(ScaledaError, match=r"wrote 'b'.*does not see"):
        output.publish(Notes(), ["b"])
    assert is_done(tmp_path, "one")


def test_a_store_that_cannot_move_files_takes_an_output(tmp_path, monkeypatch):
    class Blobs(fs.SubTreeFileSystem):
        def move(self, source, target):
            raise pa.ArrowNotImplementedError("Move is not implemented")

    blobs = Blobs(str(tmp_path), fs.LocalFileSystem())
    monkeypatch.setattr(remote, "filesystem", lambda root: (blobs, "box"))
    for request in "12":
        publish("abfs://box/out", request, {"sub/a": request}, overwrite=True)
    assert contents(tmp_path) == {"box/out/sub/a": "2"}


@pytest.mark.parametrize("uri", ["file:{}", "file://{}", "FILE://localhost{}"])
def test_a_file_uri_is_its_path(uri, tmp_path):
    assert Location.of(uri.format(f"{tmp_path}/a%20b")) == Location.of(tmp_path / "a b")


@pytest.mark.parametrize(
    ("uri", "message"),
    [
        ("dbfs:/mnt/out", "/Volumes/"),
        ("hdfs:/user/out", "hdfs"),
        ("s3:/bucket/out", "names no bucket"),
        ("file://host/out", "host"),
        ("nfs://host/out", "nfs"),
    ],
)
def test_a_uri_that_is_not_served_is_refused_and_never_becomes_a_folder(
    uri, message, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ScaledaError, match=f"Cannot open .*{message}"):
        publish(uri, "one", {"a": "1"})
    assert not list(tmp_path.iterdir())


def test_finished_work_is_not_repeated(tmp_path):
    output, calls = OutputFolder(Location.of(tmp_path), "one", is_published=False), []
    for _ in range(2):
        output.run_once("part", Notes, lambda: calls.append(1) or Notes())
    assert calls == [1]


def test_a_uri_keeps_its_options_and_hides_its_credentials():
    location = Location.of("s3://key:secret@bucket/data/?region=x") / "part"
    assert location.uri == "s3://key:secret@bucket/data/part?region=x"
    assert str(location) == "s3://bucket/data/part"
    assert str(Location.of(uri := "abfss://box@account.example/data")) == uri


def test_outputs_outlive_a_ray_jobs_folder(tmp_path, monkeypatch):
    job = tmp_path / "runtime_resources/working_dir_files/_ray_pkg_1"
    job.mkdir(parents=True)
    monkeypatch.chdir(job)
    assert home.output_location("scores").path == str(tmp_path / "home/outputs/scores")
    assert home.output_location(str(tmp_path / "scores")).path == str(tmp_path / "scores")
    (tmp_path / "home/outputs/scores").mkdir(parents=True)
    assert home.input_path("scores") == str(tmp_path / "home/outputs/scores")


@pytest.mark.parametrize("options", ["", "?region=x&endpoint_override=http://127.0.0.1:1"])
def test_a_question_mark_in_a_glob_is_not_the_start_of_options(options):
    location = Location.of(uri := f"s3://bucket/day=0?/part-?.csv{options}")
    assert (location.path, location.uri) == ("/day=0?/part-?.csv", uri)
