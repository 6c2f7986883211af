"""`scaleda label`: worksheets of the rows to label next, and of the labels to look at again."""

from typing import Annotated, Literal

import typer
from typer import Argument, Option

from scaleda.cli.console import print_result, say
from scaleda.cli.options import (
    Inputs,
    LabelFileOptions,
    Model,
    Overwrite,
    ReadOptions,
    TrustCode,
    expand_option_groups,
)
from scaleda.inference.export import check_output
from scaleda.storage import home
from scaleda.workflows.models import open_model

app = typer.Typer()
_ADVICE = {
    "next": "Chose {count:,} {level}. Fill in `label` for as many as you like",
    "check": "Listed the {count:,} most doubtful labels of {level}. Correct the wrong ones",
}


@app.command()
@expand_option_groups
def label(
    action: Annotated[
        Literal["next", "check"],
        Argument(help="next: the rows most worth labelling. check: the labels most likely wrong."),
    ],
    model: Model,
    inputs: Inputs,
    reading: ReadOptions,
    label_files: LabelFileOptions,
    out: Annotated[str, Option(metavar="FILE", help="The .xlsx or .csv file to write.")],
    count: Annotated[int, Option(min=1, metavar="N", help="How many to list.")] = 100,
    level: Annotated[
        Literal["groups", "items"] | None, Option(help="By default, whichever has labels.")
    ] = None,
    trust_code: TrustCode = False,
    overwrite: Overwrite = False,
) -> None:
    """Write a worksheet of the rows to label next, or of the labels to check."""
    from scaleda.workflows.labels import label_check, label_next

    file, rows = home.output_location(out), reading.input(inputs, label_files)
    check_output(file, overwrite)
    saved, find = (
        open_model(model, trust_code).model,
        label_next if action == "next" else label_check,
    )
    with rows.labelled(saved) as data:
        sheet = find(saved, *data, count, level)
    sheet.write(file)
    advice = _ADVICE[action].format(count=len(sheet.table), level=sheet.level)
    say(f"{advice}, and give the file to train with --{sheet.level.removesuffix('s')}-labels.")
    print_result(file)
