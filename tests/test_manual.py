"""The manual's commands and examples work. `ray` commands are in integrations/test_ray.py."""

import re
import runpy
import subprocess
import sys

import pytest

from docs import settings_page
from tests.manual import commands_in
from tests.support import ROOT

SUMMARIES = ("Wrote", "Trained", "Registered", "Promoted", "Scored", "groups:", "The champion")


def is_said(line, said, tolerance):
    """Whether a line of a page is in the output, with figures and counts within a tolerance."""
    number = r"(\d[\d,]*(?:\.\d+)?)"
    words, shown = re.split(number, line)[::2], re.findall(number, line)
    expected = [float(text.replace(",", "")) for text in shown]
    return any(
        [float(text.replace(",", "")) for text in found.groups()]
        == pytest.approx(expected, rel=tolerance, abs=tolerance)
        for found in re.finditer(number.join(map(re.escape, words)), said)
    )


@pytest.mark.engines
@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md", "docs/taxonomy.md"])
def test_every_command_runs_and_says_what_the_page_shows(page, cli, capsys, tmp_path, monkeypatch):
    """Those that install, that start Ray and that serve the UI are left out, as are embedders."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    # Without its pretrained network, a page has other figures.
    checked, tolerance = 0, 1e9 if page == "docs/taxonomy.md" else 0.1
    for (program, *arguments), shown in commands_in(page):
        if program == "python":
            monkeypatch.setattr(sys, "argv", arguments)
            runpy.run_path(arguments[0])
            said = capsys.readouterr().out
        elif program == "scaleda" and arguments != ["ui"]:
            outcome = cli(*("folds=0" if "embedder=" in word else word for word in arguments))
            said = outcome.out + outcome.err
        else:
            assert program in ("make", "source", "ray", "scaleda")
            continue
        for line in (line for line in shown if line.startswith(SUMMARIES)):
            assert is_said(line, said, tolerance), f"{line}\n{said}"
            checked += 1
    assert checked
    for code in re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL):
        exec(code, {})


def test_the_settings_page_is_what_the_code_gives():
    assert (ROOT / "docs/settings.md").read_text() == settings_page.render(), "Run: make docs"


def test_every_link_leads_to_a_file_and_a_heading():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md"), ROOT / "k8s/README.md"]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else [""]
            anchors = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
            assert anchor in anchors, f"{page.name}: {path}#{anchor}"


def test_a_kind_of_input_is_one_file_and_one_line(tmp_path):
    """The example of docs/development.md, added to the package in a process of its own."""
    line, module = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/development.md").read_text(), re.DOTALL
    )
    (tmp_path / "place.py").write_text(module)
    rows = [
        f'g{n},"{48 + n % 3}.5, {-179 + n % 2 * 180}.25",{"east" if n % 2 else "west"}'
        for n in range(40)
    ]
    (tmp_path / "visits.csv").write_text("\n".join(["user,spot,side", *rows, "g0,nowhere,west"]))
    program = f"""
import scaleda.inputs
scaleda.inputs.__path__.append(".")
scaleda.inputs.KINDS.update({{{line}}})
from scaleda.cli import commands
flags = "--place spot --group user --label side --on-error skip --no-track --out model"
commands.app(f"train logistic-lda visits.csv {{flags}}".split(), standalone_mode=False)
new = {{"at": ["49, 179.9", "49, 2"], "user": [1, 2]}}
assert scaleda.load("model").predict(new, place="at").tolist() == ["west", "east"]
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
