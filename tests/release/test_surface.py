"""A program that was written against a release keeps working."""

from pathlib import Path

import pytest

from tests.corpora import tweets
from tests.release.surface import statements
from tests.support import write


def test_everything_that_a_release_offered_is_still_there():
    releases = [file.read_text().splitlines() for file in Path(__file__).parent.glob("*.txt")]
    assert releases
    lost = {line for release in releases for line in release} - statements()
    removed = "--target-precision", "attention_scale"  # as the changelog says
    assert {line for line in lost if not any(name in line for name in removed)} == set()


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ("--version", 0),
        ("score {model} {rows} --out {out}", 0),
        ("score {model} {rows}", 2),
        ("score {model} {rows} --out {out} --no-such-flag", 2),
        ("score {model} absent.csv --out {out}", 2),
        ("nightly {model} {out}/{{date}}.csv --out {out} --no-track", 2),
    ],
)
def test_exit_statuses(command, status, cli, tweet_model_folder, tmp_path):
    """A refused promotion exits with 1, which the tests of promotion hold."""
    rows = write(tweets(3), tmp_path / "rows.parquet")
    places = {"model": tweet_model_folder, "rows": rows, "out": tmp_path / "out"}
    assert cli(*(word.format(**places) for word in command.split()), status=status).status == status
