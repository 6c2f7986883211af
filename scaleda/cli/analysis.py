"""The commands that present a model's results."""

from typing import Annotated, Literal

import typer
from typer import Argument, Option

from scaleda.cli.console import print_result
from scaleda.cli.options import (
    Inputs,
    Json,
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
By = Annotated[
    list[str] | None, Option(metavar="COL", help="Give shares for each of this column's values.")
]
Period = Annotated[
    Literal["day", "week", "month"] | None, Option(help="Give shares for each of these.")
]
DateColumn = Annotated[
    str | None, Option(metavar="COL", help="The column of dates, if there is a choice.")
]


@app.command()
def shares(
    scores: Annotated[
        str, Argument(metavar="SCORES", help="The --out of `scaleda score` or `scaleda nightly`.")
    ],
    by: By = None,
    period: Period = None,
    date_column: DateColumn = None,
    group: Annotated[
        str | None, Option(metavar="COL", help="The unit of the intervals. By default, group_id.")
    ] = None,
    of: Annotated[
        Literal["topic", "label"], Option(help="Count topics, or the predicted classes or tags.")
    ] = "topic",
    out: Annotated[
        str | None, Option(metavar="FILE", help="Write a .csv or .xlsx file instead.")
    ] = None,
    json: Json = False,
    overwrite: Overwrite = False,
) -> None:
    """Give each topic's share, with a 95% interval, by kept columns and by day, week or month."""
    from scaleda.cli.show_shares import show_shares
    from scaleda.workflows.shares import shares, write_shares

    file = home.output_location(out) if out else None
    if file:
        check_output(file, overwrite)
    found = shares(scores, _columns(by), period=period, date_column=date_column, group=group, of=of)
    if file:
        write_shares(found, file)
    if file and not json:
        print_result(file)
    else:
        show_shares(found, json)


def _columns(flags: list[str] | None) -> list[str]:
    """As with --keep, one flag may name several columns."""
    return [name for names in flags or () for name in names.split(",")]


@app.command()
@expand_option_groups
def report(
    model: Model,
    inputs: Inputs,
    reading: ReadOptions,
    label_files: LabelFileOptions,
    out: Annotated[str, Option(metavar="FILE.html", help="The file to write.")],
    by: By = None,
    period: Period = None,
    date_column: DateColumn = None,
    title: Annotated[str | None, Option(metavar="TEXT", help="The page's heading.")] = None,
    trust_code: TrustCode = False,
    overwrite: Overwrite = False,
) -> None:
    """Write one HTML page with the topics in INPUT, their shares and examples, and any mistakes."""
    from scaleda.report.contents import ReportOptions
    from scaleda.workflows.report import default_title, write_report

    file, rows = home.output_location(out), reading.input(inputs, label_files)
    options = ReportOptions(title or default_title(rows), _columns(by), period, date_column)
    write_report(open_model(model, trust_code), rows, file, overwrite, options)
    print_result(file)
