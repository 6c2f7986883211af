"""The commands that present a model's results."""

from typing import Annotated

import typer
from typer import Option

from scaleda.cli.console import print_result
from scaleda.cli.options import (
    Inputs,
    LabelFileOptions,
    Model,
    Overwrite,
    ReadOptions,
    TrustCode,
    expand_option_groups,
)

app = typer.Typer()


@app.command()
@expand_option_groups
def report(
    model: Model,
    inputs: Inputs,
    reading: ReadOptions,
    label_files: LabelFileOptions,
    out: Annotated[str, Option(metavar="FILE.html", help="The file to write.")],
    trust_code: TrustCode = False,
    overwrite: Overwrite = False,
) -> None:
    """Write one HTML file with a model's topics, maps, mistakes and reliability."""
    from scaleda.storage import home
    from scaleda.workflows.models import open_model
    from scaleda.workflows.report import write_report

    file, rows = home.output_location(out), reading.input(inputs, label_files)
    write_report(open_model(model, trust_code), rows, file, overwrite)
    print_result(file)
