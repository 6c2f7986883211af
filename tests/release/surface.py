"""The public surface of scaleda as a set of plain statements, found through public means alone.

Run `python -m tests.release.surface > tests/release/COMMIT.txt` for each release.
"""

import inspect
import io
import json
import os
import tempfile
from contextlib import chdir, redirect_stdout, suppress
from pathlib import Path
from typing import get_args
from unittest import mock

import pyarrow.parquet as pq
import typer
import yaml

import scaleda
from scaleda.cli import commands, main
from tests.corpora import documents, pins, reviews, tweets
from tests.support import ROOT, write

GROUPED = {"group": "author", "id": "id", "label": "topic"}
SMALL_TAM = {"topics": 3, "word_dimensions": 4, "gru_size": 4, "topic_hidden": 4}
MODELS = {
    "texts": ("LogisticLDA", tweets, {"text": "text", "item_label": "own_topic"} | GROUPED, {}),
    "vectors": ("LogisticLDA", pins, {"vector": "vector"} | GROUPED, {}),
    "documents": ("LDA", documents, {"text": "text"}, {"topics": 3}),
    "tags": ("TAM", reviews, {"text": "text", "label": "tags"}, SMALL_TAM),
    "numbers": ("TAM", reviews, {"text": "text", "label": "rating"}, SMALL_TAM),
    "gsm": ("GSM", documents, {"text": "text"}, {"topics": 3}),
}
BY_USERS_VALUES = {"per_topic", "npmi_per_topic", "topic_shares", "rows"}


def command_line():
    named = typer.main.get_command(commands.app).commands.items()
    for name, command in (
        (n, c) for n, top in named for c in getattr(top, "commands", {n: top}).values()
    ):
        options = [p for p in command.params if p.param_type_name == "option"]
        yield f"scaleda {name} requires {sorted(p.opts[0] for p in options if p.required)}"
        for option in options:
            for flag in option.opts + option.secondary_opts:
                for repeats in {"", " repeats" * option.multiple}:
                    yield f"scaleda {name} {flag}{repeats} defaults to {option.default!r}"
            choices = get_args(option.type_descriptor.validation_annotation)
            for choice in (choice for choice in choices if isinstance(choice, str)):
                yield f"scaleda {name} {option.opts[0]} takes {choice}"


def signature(name, function):
    for position, p in enumerate(inspect.signature(function).parameters.values()):
        place = f" at {position}" if p.kind == p.POSITIONAL_OR_KEYWORD else ""
        yield f"{name} takes {p.replace(annotation=p.empty)}{place}"


def python_names():
    yield from (f"scaleda.{name}" for name in scaleda.__all__)
    yield f"ScaledaError is a ValueError: {issubclass(scaleda.ScaledaError, ValueError)}"
    yield from signature("scaleda.load", scaleda.load)
    for name in scaleda.spark.__all__:
        yield from signature(f"scaleda.spark.{name}", getattr(scaleda.spark, name))
    for name in ("LogisticLDA", "LDA", "TAM", "GSM"):
        for method, function in inspect.getmembers(getattr(scaleda, name), inspect.isfunction):
            if method == "__init__" or not method.startswith("_"):
                yield from signature(f"{name}.{method}", function)


def job_files():
    for script in (ROOT / "jobs").glob("*.py"):
        keys = yaml.safe_load((ROOT / f"conf/{script.stem}.yaml").read_text())
        yield from (f"jobs/{script.name} reads {key}" for key in keys)
    yield from (f"conf/presets/{file.name}" for file in (ROOT / "conf/presets").iterdir())


def run(*arguments):
    with redirect_stdout(io.StringIO()) as out, suppress(SystemExit):
        main([str(argument) for argument in arguments])
    return out.getvalue()


def keys(path, value):
    """Every path into a JSON value."""
    if isinstance(value, list):
        yield from keys(f"{path}[]", value[0] if value else None)
    elif isinstance(value, dict):
        is_open = path.rpartition(".")[2] in BY_USERS_VALUES
        for key, inner in value.items():
            yield from keys(f"{path}.{'*' if is_open else key}", inner)
    else:
        yield path


def columns(name, schema):
    """With their places, since programs may count on the order."""
    return (f"{name} column {n} is {field.name}: {field.type}" for n, field in enumerate(schema))


def outputs(name):
    estimator, make, named, settings = MODELS[name]
    model = getattr(scaleda, estimator)(epochs=1, typical_items=5, **settings).fit(
        make(40), **named
    )
    model.save(name)
    yield from (f"{estimator} has the setting {key}" for key in scaleda.load(name).get_params())
    new = make(8, seed=1)
    rows, more = write(new, "new.parquet"), ["--words"] * ("group" not in named)
    if estimator == "TAM":
        more.append("--explain")
        yield from columns(f"{name}: attention", model.attention(new).schema)
    yield from columns(f"{name}: assign's groups", model.assign(new).groups.schema)
    yield from columns(f"{name}: assign's items", model.assign(new).items.schema)
    for format in ("parquet", "csv"):
        run("score", name, rows, *more, "--format", format, "--out", f"{name}-{format}")
    for table in ("items", "groups"):
        yield from columns(f"{name}: {table}", pq.read_table(f"{name}-parquet/{table}").schema)
        header = Path(f"{name}-csv/{table}.csv").read_text().partition("\n")[0]
        yield from (f"{name}: {table}.csv has {title}" for title in header.split(","))
    yield from keys(f"{name}: evaluate", json.loads(run("evaluate", name, rows, "--json")))
    yield from keys(f"{name}: topics", json.loads(run("topics", name, "--json")))
    for folder in (name, f"{name}-parquet"):
        manifest = json.loads(Path(folder, "manifest.json").read_text())
        yield from (f"the manifest of a {manifest['format']} has {key}" for key in manifest)


def statements():
    with (
        tempfile.TemporaryDirectory() as scratch,
        chdir(scratch),
        mock.patch.dict(os.environ, SCALEDA_HOME=f"{scratch}/home"),
    ):
        written = (line for name in MODELS for line in outputs(name))
        return {*command_line(), *python_names(), *job_files(), *written}


if __name__ == "__main__":
    print(*sorted(statements()), sep="\n")
