"""What the scripts in `jobs/` do: a command, on its engine, with a file of default arguments."""

import json
import sys
from pathlib import Path
from typing import Any

import typer
import yaml

from scaleda.cli import main
from scaleda.cli.commands import app
from scaleda.cli.options import is_setting
from scaleda.garbage import collect_garbage_seldom
from scaleda.workflows import demo_data


def run_job(script: str, *command: str, engine: str) -> None:
    """Run a command for a script in `jobs/`.

    With no arguments, or only settings, the arguments come from the file in `conf/` that has the
    script's name.
    """
    collect_garbage_seldom()
    arguments = sys.argv[1:]
    if all(map(is_setting, arguments)):
        path = Path(script).resolve()
        arguments = (
            _configured(path.parent.parent / "conf" / f"{path.stem}.yaml", command[0]) + arguments
        )
    main([*command, *arguments, "--engine", engine])


def _configured(file: Path, command: str) -> list[str]:
    """The arguments that a YAML file stands for. Its keys are the command's flags."""
    content = (yaml.safe_load(file.read_text("utf-8")) if file.exists() else None) or {}
    arguments = [str(v) for key in ("model", "input") for v in _each(content.pop(key, None))]
    settings = content.pop("settings", None) or {}
    group: Any = typer.main.get_command(app)
    pairs = [
        (p.opts[0], *p.secondary_opts) for p in group.commands[command].params if p.secondary_opts
    ]
    opposites = dict(pairs) | {off: on for on, off in pairs}
    opposites["--checks"] = "--checks=off"  # since YAML reads off as false
    for key, values in content.items():
        flag = f"--{key.replace('_', '-')}"
        for value in _each(values):
            if value is False:
                arguments += [opposites[flag]] if flag in opposites else []
            else:
                arguments += [flag] if value is True else [flag, str(value)]
    arguments += [f"{key}={json.dumps(value)}" for key, value in settings.items()]
    if any("{demo}" in argument for argument in arguments):
        folder = demo_data.prepare().uri
        arguments = [argument.replace("{demo}", folder) for argument in arguments]
    return arguments


def _each(values: Any) -> list[Any]:
    return values if isinstance(values, list) else [] if values is None else [values]
