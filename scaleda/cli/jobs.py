"""What the scripts in `jobs/` do: a command, on its engine, with a file of default arguments."""

import json
import sys
from pathlib import Path

import yaml

from scaleda.cli import main
from scaleda.cli.commands import SETTING


def run_job(script: str, *command: str, engine: str) -> None:
    """With no arguments, or only settings, a job takes those in `conf/` under its own name."""
    arguments = sys.argv[1:]
    if all(SETTING.match(argument) and not Path(argument).exists() for argument in arguments):
        path = Path(script).resolve()
        arguments = _configured(path.parent.parent / "conf" / f"{path.stem}.yaml") + arguments
    main([*command, *arguments, "--engine", engine])


def _configured(file: Path) -> list[str]:
    if not file.exists():
        return []
    content = yaml.safe_load(file.read_text("utf-8"))
    arguments = [str(content.pop(key)) for key in ("model", "input") if key in content]
    settings = content.pop("settings", None) or {}
    for key, value in content.items():
        flag = f"--{key.replace('_', '-')}"
        for each in value if isinstance(value, list) else [value]:
            arguments += (
                [] if each in (None, False) else [flag] if each is True else [flag, str(each)]
            )
    arguments += [f"{key}={json.dumps(value)}" for key, value in settings.items()]
    if any("{demo}" in argument for argument in arguments):
        from scaleda.workflows import demo_data

        folder = demo_data.prepare().uri
        arguments = [argument.replace("{demo}", folder) for argument in arguments]
    return arguments
