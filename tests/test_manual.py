"""The manual's commands and examples work. Those of Ray and Spark run in integrations/."""

import json
import re
import runpy
import subprocess
import sys
from contextlib import ExitStack

import matplotlib
import pandas as pd
import pytest

from docs import commands_page, settings_page
from tests.manual import commands_in
from tests.servers import serving
from tests.support import ROOT
from tests.topics import llm_server

PAGES = "tutorial topics classify groups nightly serve python".split()
FIGURES = (
    "Wrote",
    "Trained",
    "Registered",
    "Promoted",
    "Scored",
    "groups:",
    "Items are",
    "An item",
)
NEEDS_MORE = "spark", "airflow"  # in Python: the engines' tests run those blocks
RUN_ELSEWHERE = "make", "pip", "ray", "source"


def is_said(line, said):
    """Whether a line of a page is in the output, with figures and counts within 15%."""
    number = r"(\d[\d,]*(?:\.\d+)?)"
    words, shown = re.split(number, line)[::2], re.findall(number, line)
    expected = [float(text.replace(",", "")) for text in shown]
    return any(
        [float(text.replace(",", "")) for text in found.groups()]
        == pytest.approx(expected, rel=0.15, abs=0.1)
        for found in re.finditer(number.join(map(re.escape, words)), said)
    )


class Terminal(ExitStack):
    """Runs a page's commands as written, but for the servers' ports."""

    def __init__(self, cli):
        super().__init__()
        rows = pd.read_csv("docstrings.csv")
        self._cli, self._truths = cli, dict(zip(rows.docstring, rows.subpackage, strict=True))
        self._llm = self.enter_context(llm_server.serve(self._reply)).url

    def _reply(self, data):
        """A language model that knows the answers."""
        if "words" in data:
            return llm_server.answer(data["words"][0])
        topic = self._truths.get(data["text"].splitlines()[0], "none of these")
        return llm_server.completion(json.dumps({"topic": topic}))

    def run(self, program, *arguments):
        if program == "curl":
            words = (word.replace("localhost:8000", self._served) for word in arguments)
            return subprocess.check_output([program, "--fail-with-body", *words], text=True)
        assert program == "scaleda"
        if arguments[0] == "serve":
            self._served = self.enter_context(serving(*arguments[1:]))
            return ""
        words = (self._llm if word.startswith("http:") else word for word in arguments)
        outcome = self._cli(*words)
        return outcome.out + outcome.err


@pytest.fixture
def example_files(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    runpy.run_path("examples/make_csv.py")
    return capsys.readouterr().out


@pytest.mark.engines
@pytest.mark.parametrize("page", ["README.md", *(f"docs/{name}.md" for name in PAGES)])
def test_every_command_runs_and_says_what_the_page_shows(page, cli, example_files, tmp_path):
    """`scaleda ui` has a test of its own, and so has what needs a pretrained network."""
    with Terminal(cli) as terminal:
        for words, shown in commands_in(page):
            if words[0] in RUN_ELSEWHERE or words[1] == "ui" or "teacher" in words:
                continue
            said = example_files if words[0] == "python" else terminal.run(*words)
            said = said.replace(f"{tmp_path}/", "")
            for line in shown:
                assert not line.startswith(FIGURES) or is_said(line, said), f"{line}\n{said}"
                assert not line.startswith("{") or said.startswith(line.removesuffix(" ..."))
    matplotlib.use("agg")
    names = {}
    for code in re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL):
        if not any(name in code for name in NEEDS_MORE):
            exec(code, names)


@pytest.mark.parametrize(
    ("name", "page"), [("commands", commands_page), ("settings", settings_page)]
)
def test_a_generated_page_is_what_the_code_gives(name, page):
    assert (ROOT / f"docs/{name}.md").read_text() == page.render(), "Run: make docs"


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
