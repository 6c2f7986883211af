"""The YAML files from which the scripts in `jobs/` take their arguments."""

import sys

import pytest

from scaleda.cli import jobs


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("memory: false\ntrack: false", "--no-memory --no-track"),
        ("memory: true\nno_track: true", "--memory --no-track"),
        ("no_memory: false\noverwrite: false\nuntil:", "--memory"),
        ("min_confidence: 0\ntext: [a, b]", "--min-confidence 0 --text a --text b"),
        ("input: [x.csv, y.csv]\nmodel: m", "m x.csv y.csv"),
        ("checks: off", "--checks=off"),
        ("", ""),
    ],
)
def test_each_key_becomes_its_flag(content, expected, tmp_path, monkeypatch):
    (tmp_path / "conf").mkdir()
    (tmp_path / "conf/nightly.yaml").write_text(content)
    monkeypatch.setattr(sys, "argv", ["nightly.py"])
    monkeypatch.setattr(jobs, "main", (calls := []).append)
    jobs.run_job(str(tmp_path / "jobs/nightly.py"), "nightly", engine="ray")
    assert calls == [["nightly", *expected.split(), "--engine", "ray"]]
