"""Groups of options that several commands share. A command takes each group as one argument."""

import functools
import glob
import inspect
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass, make_dataclass
from typing import Annotated, Any, Literal

from typer import Argument, Option

from scaleda.artifact.saved_model import SavedModel
from scaleda.engine import Engine
from scaleda.errors import ScaledaError
from scaleda.inference.options import ScoreOptions
from scaleda.inputs import KINDS, REPEATABLE
from scaleda.inputs.columns import Columns
from scaleda.readers.chunk import Dialect
from scaleda.workflows.engines import choose_engine
from scaleda.workflows.inputs import InputSpec

Model = Annotated[
    str, Argument(metavar="MODEL", help="A folder, models:/NAME@ALIAS or models:/NAME/3.")
]
Inputs = Annotated[
    list[str],
    Argument(metavar="INPUT...", help="A dataset; files, folders or globs; or table:NAME."),
]
Out = Annotated[str | None, Option(metavar="DIR", help="Save the model here.")]
Register = Annotated[str | None, Option(metavar="NAME", help="Register it in MLflow.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an earlier output in --out.")]
TrustCode = Annotated[bool, Option("--trust-code", help="Let the model import its own encoder.")]
Track = Annotated[bool, Option(help="Record the run in MLflow.")]
_TAXONOMY = Option(metavar="FILE", help="A table of topic, description, keywords and parent.")
Taxonomy = Annotated[str, _TAXONOMY]
OptionalTaxonomy = Annotated[str | None, _TAXONOMY]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
DATE_FORMAT = "Such as %d/%m/%Y, where day and month cannot be told apart."


def _reading(help: str, metavar: str | None = "COL") -> Any:
    return Option(help=help, metavar=metavar, rich_help_panel="Reading rows")


def _labels(help: str) -> Any:
    return Option(help=help, metavar="FILE", rich_help_panel="Files of labels")


def _running(help: str, *names: str, **limits: Any) -> Any:
    return Option(*names, help=help, rich_help_panel="Where to run", **limits)


def _input_flag(kind: str) -> tuple[str, Any, None]:
    names = list[str] if kind in REPEATABLE else str
    return kind, Annotated[names | None, _reading(KINDS[kind])], None


_InputFlags: Any = make_dataclass("_InputFlags", map(_input_flag, KINDS), frozen=True)


@dataclass(frozen=True)
class ReadOptions(_InputFlags):  # type: ignore[misc]
    """The flags that name the input's columns and say how its files were saved."""

    group: Annotated[
        str | None, _reading("The author or board. Without it, each row is a group.")
    ] = None
    order: Annotated[str | None, _reading("A position or time within the group.")] = None
    split: Annotated[
        Literal["sentences", "paragraphs"] | None,
        _reading("Makes each row a group of its passages.", None),
    ] = None
    weight: Annotated[str | None, _reading("The row's weight in training.")] = None
    id: Annotated[str | None, _reading("Names each row. By default, path:row.")] = None
    label: Annotated[str | None, _reading("The group's class, tags or number, or blank.")] = None
    item_label: Annotated[str | None, _reading("The row's own label. May be blank on any row.")] = (
        None
    )
    parent: Annotated[str | None, _reading("The broader class above the label.")] = None
    label_separator: Annotated[
        str | None, _reading("What stands between the tags of a label.", "TEXT")
    ] = None
    date_format: Annotated[str | None, _reading(DATE_FORMAT, "PATTERN")] = None
    keep: Annotated[list[str] | None, _reading("Carry these through to the scores.", "COL,COL")] = (
        None
    )
    encoding: Annotated[
        str | None, _reading("That of text files, if it is not detected.", "NAME")
    ] = None
    delimiter: Annotated[
        str | None, _reading("That of a CSV file, if it is not detected.", "CHAR|tab")
    ] = None
    quoting: Annotated[
        Literal["standard", "backslash", "none"], _reading("How a CSV writes its quotes.", None)
    ] = "standard"
    sheet: Annotated[
        str | None, _reading("The sheet to read, if several have the columns.", "NAME")
    ] = None
    where: Annotated[str | None, _reading("Chooses rows of a table:NAME.", "SQL")] = None
    records: Annotated[
        str | None, _reading("Where the rows stand inside each JSON object.", "PATH")
    ] = None
    skip_rows: Annotated[int, _reading("So many rows after the header are headers too.", "N")] = 0
    missing: Annotated[
        list[str] | None, _reading("A group or label that means unknown. May be repeated.", "VALUE")
    ] = None
    on_error: Annotated[
        Literal["stop", "skip"], _reading("Skip sets bad rows aside, with the reason.", None)
    ] = "stop"

    def input(self, paths: list[str], files: "LabelFileOptions | None" = None) -> "InputSpec":
        """The input that these flags describe, at the given paths."""

        roles = [*Columns.model_fields, *KINDS]
        given = {name: v for name in roles if (v := getattr(self, name)) is not None}
        if self.keep:
            given["keep"] = [name for names in self.keep for name in names.split(",")]
        columns = {name: value or None for name, value in given.items()}  # --group "" means none
        labels, skip = vars(files or LabelFileOptions()), self.on_error == "skip"
        return InputSpec(paths, columns, self._dialect(), skip, where=self.where, **labels)

    def _dialect(self) -> "Dialect":

        try:
            "a".encode(self.encoding or "utf-8")
        except LookupError:
            raise ScaledaError(
                f"There is no encoding {self.encoding!r}. Try utf-8 or cp1252."
            ) from None
        delimiter = "\t" if self.delimiter in ("tab", "\\t") else self.delimiter
        if delimiter and (len(delimiter.encode()) > 1 or delimiter in '"\\\r\n'):
            raise ScaledaError(
                f"--delimiter must be one ASCII character or tab, not {delimiter!r}."
            )
        if self.skip_rows < 0:
            raise ScaledaError("--skip-rows cannot be negative.")
        named = {name: getattr(self, name) for name in Dialect.model_fields}
        return Dialect(**named | {"delimiter": delimiter})


@dataclass(frozen=True)
class LabelFileOptions:
    """The flags that name separate files of labels."""

    group_labels: Annotated[
        list[str] | None, _labels("A table of group ids and labels. May be repeated.")
    ] = None
    item_labels: Annotated[
        list[str] | None, _labels("A table of item ids and labels. May be repeated.")
    ] = None


def _answers(help: str, *names: str, metavar: str | None = None) -> Any:
    return Option(*names, help=help, metavar=metavar, rich_help_panel="What to write")


Format = Annotated[Literal["parquet", "csv", "xlsx"], _answers("The format of a folder's tables.")]


@dataclass(frozen=True)
class OutputOptions:
    """The flags that choose what the scores hold."""

    top: Annotated[str, _answers("How many topics to list for each row.", metavar="N|all")] = "3"
    words: Annotated[bool, _answers("Also each document's words, as items.", "--words")] = False
    explain: Annotated[bool, _answers("Also the words that weighed most.", "--explain")] = False
    min_confidence: Annotated[
        float | None, _answers("Mark answers below this as low_confidence.", metavar="P")
    ] = None
    precision: Annotated[
        float | None,
        _answers(
            "Mark so many as low_confidence that this share of the rest is right.",
            metavar="P",
        ),
    ] = None

    def options(self, model: "SavedModel") -> "ScoreOptions":
        """These flags, checked against the model that will score."""

        return ScoreOptions.of(model, **vars(self))


@dataclass(frozen=True)
class RunOptions:
    """The flags that choose between this process and Ray, and between CPU and GPU."""

    engine: Annotated[Literal["local", "ray"], _running("This process, or Ray.")] = "local"
    workers: Annotated[int, _running("More than 1 implies Ray.", min=1)] = 1
    gpu: Annotated[bool, _running("One GPU for each worker.", "--gpu")] = False
    cpus_per_worker: Annotated[
        int | None, _running("By default 1 on a Ray cluster, and an equal share here.", min=1)
    ] = None

    @property
    def chosen(self) -> Engine:
        """The engine that these flags ask for."""
        return choose_engine(**vars(self))


def expand_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each dataclass argument as options of the command itself."""
    signature = inspect.signature(command)
    bundles: dict[str, Any] = {
        name: p.annotation for name, p in signature.parameters.items() if is_dataclass(p.annotation)
    }
    fields = {name: inspect.signature(bundle).parameters for name, bundle in bundles.items()}

    @functools.wraps(command)
    def run(**given: Any) -> None:
        bundled = {
            name: bundles[name](**{key: given.pop(key) for key in keys})
            for name, keys in fields.items()
        }
        command(**given, **bundled)

    parameters = [p for name, p in signature.parameters.items() if name not in bundles]
    parameters += [p for bundle in fields.values() for p in bundle.values()]
    keywords = [p.replace(kind=p.KEYWORD_ONLY) for p in parameters]
    run.__signature__ = signature.replace(parameters=keywords)  # type: ignore[attr-defined]
    run.__annotations__ = {p.name: p.annotation for p in parameters}
    return run


def is_setting(word: str) -> bool:
    """Whether an argument is a `KEY=VALUE` setting, and not a path such as `date=2026-*`."""
    is_glob = glob.glob(word) or re.match(r"[\w-]+=[^[{]*[*?]", word.partition("://")[0])
    return bool(re.match(r"[A-Za-z_][\w-]*=", word)) and not (is_glob or os.path.exists(word))
