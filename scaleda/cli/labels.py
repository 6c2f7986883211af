"""`scaleda label`: worksheets of rows to label or to check, and labels from a language model."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Option

from scaleda.cli.console import print_result, say
from scaleda.cli.options import (
    Inputs,
    LabelFileOptions,
    Model,
    Overwrite,
    ReadOptions,
    Taxonomy,
    TrustCode,
    expand_option_groups,
)
from scaleda.inference.export import check_output
from scaleda.storage import home
from scaleda.storage.location import Location
from scaleda.workflows.models import open_model

if TYPE_CHECKING:
    from scaleda.labelling.worksheet import Worksheet

app = typer.Typer(help="Write a worksheet of rows to label, or to check.", no_args_is_help=True)
Sheet = Annotated[str, Option(metavar="FILE", help="The .xlsx or .csv file to write.")]
Count = Annotated[int, Option(min=1, metavar="N", help="How many to list.")]
Level = Annotated[
    Literal["groups", "items"] | None, Option(help="By default, whichever has labels.")
]


@app.command("next")
@expand_option_groups
def next_command(
    model: Model,
    inputs: Inputs,
    reading: ReadOptions,
    label_files: LabelFileOptions,
    out: Sheet,
    count: Count = 100,
    level: Level = None,
    trust_code: TrustCode = False,
    overwrite: Overwrite = False,
) -> None:
    """List the rows that are most worth labelling."""
    from scaleda.workflows.labels import label_next

    check_output(file := home.output_location(out), overwrite)
    saved = open_model(model, trust_code).model
    with reading.input(inputs, label_files).labelled(saved) as data:
        sheet = label_next(saved, *data, count, level)
    sheet.write(file)
    done = f"Chose {len(sheet.table):,} {sheet.level}. Fill in `label` for as many as you like"
    _advise(done, sheet, file)


@app.command()
@expand_option_groups
def check(
    model: Model,
    inputs: Inputs,
    reading: ReadOptions,
    label_files: LabelFileOptions,
    out: Sheet,
    count: Count = 100,
    level: Level = None,
    trust_code: TrustCode = False,
    overwrite: Overwrite = False,
) -> None:
    """List the labels that are most likely wrong."""
    from scaleda.workflows.labels import label_check

    check_output(file := home.output_location(out), overwrite)
    saved = open_model(model, trust_code).model
    with reading.input(inputs, label_files).labelled(saved) as data:
        sheet = label_check(saved, *data, count, level)
    sheet.write(file)
    done = f"Listed the {len(sheet.table):,} most doubtful labels of {sheet.level}"
    _advise(f"{done}. Correct the wrong ones", sheet, file)


@app.command("llm")
@expand_option_groups
def llm_command(
    inputs: Inputs,
    reading: ReadOptions,
    label_files: LabelFileOptions,
    taxonomy: Taxonomy,
    endpoint: Annotated[str, Option(metavar="URL", help="An OpenAI-compatible server.")],
    llm: Annotated[str, Option(metavar="NAME", help="The language model on that server.")],
    out: Sheet,
    count: Count = 100,
    model: Annotated[
        str | None, Option("--model", metavar="MODEL", help="Choose rows as `label next` does.")
    ] = None,
    level: Level = None,
    parallel: Annotated[int, Option(min=1, metavar="N", help="Requests at a time.")] = 8,
    dry_run: Annotated[bool, Option("--dry-run", help="Only show what would be sent.")] = False,
    trust_code: TrustCode = False,
    overwrite: Overwrite = False,
) -> None:
    """Have a language model label a varied sample. Running it again resumes it."""
    from scaleda.labelling.llm import NONE
    from scaleda.workflows.llm_labels import LabellingJob, make_labeller

    check_output(file := home.output_location(out), overwrite=True)
    labeller, rows = make_labeller(taxonomy, endpoint, llm), reading.input(inputs, label_files)
    saved = open_model(model, trust_code).model if model else None
    with rows.labelled(saved) as data:
        job = LabellingJob.plan(labeller, saved, data, count, level).kept_in(file, overwrite)
    sending = f"{len(job.texts):,} texts, about {labeller.tokens(job.texts):,} tokens, to"
    say(f"{'Would send' if dry_run else 'Sending'} {sending} {labeller.server}, for {llm}.")
    if dry_run:
        for message in (labeller.instruction, "", *map(labeller.message, job.texts)):
            print_result(message)
        return
    sheet = job.run(parallel)
    labelled = len(sheet.table) - sheet.table["label"].null_count
    rest = sheet.table["suggested_label"].to_pylist().count(NONE)
    done = f"{labelled:,} {sheet.level} have a label, and {rest:,} fit none of the topics"
    _advise(f"{done}. Correct any that are wrong", sheet, file)


def _advise(done: str, sheet: "Worksheet", file: Location) -> None:
    say(f"{done}, and give the file to train with --{sheet.level.removesuffix('s')}-labels.")
    print_result(file)
