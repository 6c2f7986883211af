"""The commands that the manual shows."""

import re
import shlex

from tests.support import ROOT


def commands_in(page):
    """Each command of a page's `console` and `sh` blocks, with the lines shown as its output."""
    blocks = re.findall(r"```(console|sh)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    for language, block in blocks:
        text = re.sub(r" *\\\n *", " ", block)
        for entry in (
            re.split(r"^\$ ", text, flags=re.M) if language == "console" else text.splitlines()
        ):
            command, *output = entry.splitlines() or [""]
            if words := shlex.split(command, comments=True):
                yield words, output


def code_in(page, containing):
    """The first block of Python on a page that contains this text."""
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    return next(block for block in blocks if containing in block)
