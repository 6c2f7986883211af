"""The commands that present a model's results."""

from typing import Annotated, Literal

import typer
from typer import Argument, Option

from scaleda.cli import show, show_topics
from scaleda.cli.console import print_result
from scaleda.cli.options import (
    DATE_FORMAT,
    Inputs,
    Json,
    LabelFileOptions,
    Model,
    Overwrite,
    ReadOptions,
    TrustCode,
    expand_option_groups,
)
from scaleda.cli.show_subjects import show_subjects
from scaleda.errors import ScaledaError
from scaleda.inference.export import check_output
from scaleda.nightly.dates import date_range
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
Scores = Annotated[
    str, Argument(metavar="SCORES", help="The --out of `scaleda score` or `scaleda nightly`.")
]


@app.command()
@expand_option_groups
def emerging(
    model: Model,
    inputs: Inputs,
    reading: ReadOptions,
    date_column: Annotated[str | None, Option(metavar="COL", help="The rows' dates.")] = None,
    since: Annotated[
        str | None,
        Option(metavar="D", help="The first recent day. Earlier rows are compared with."),
    ] = None,
    json: Json = False,
    trust_code: TrustCode = False,
) -> None:
    """List the subjects that are new in INPUT, or that have surged, the most important first."""
    from scaleda.workflows.emerging import emerging

    if bool(date_column) != bool(since):
        raise ScaledaError("Give --date-column and --since together, or neither.")
    recent = (date_column, date_range(since, None)[0]) if date_column and since else None
    show_subjects(
        emerging(open_model(model, trust_code).model, reading.input(inputs), recent), json
    )


@app.command()
def groups(
    scores: Scores,
    topic: Annotated[str | None, Option(metavar="T", help="A topic's id or name.")] = None,
    like: Annotated[str | None, Option(metavar="ID", help="A group's id.")] = None,
    count: Annotated[int, Option(min=1, metavar="N", help="How many to list.")] = 10,
    json: Json = False,
) -> None:
    """List the groups that write most about a topic, or those that are most like one group."""
    from scaleda.workflows.groups import find_groups

    (show.as_json if json else show_topics.groups)(find_groups(scores, topic, like, count))


@app.command()
def shares(
    scores: Scores,
    by: By = None,
    period: Period = None,
    date_column: DateColumn = None,
    date_format: Annotated[str | None, Option(metavar="PATTERN", help=DATE_FORMAT)] = None,
    topic: Annotated[
        list[str] | None,
        Option(metavar="T", help="List only this topic, by its id or name. Repeatable."),
    ] = None,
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
    found = shares(
        scores,
        _columns(by),
        period=period,
        date_column=date_column,
        date_format=date_format,
        group=group,
        topic=topic or (),
        of=of,
    )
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
    words: Annotated[
        list[str],
        Argument(
            metavar="[MODEL] INPUT...", help="A model and rows; or the --out of `scaleda nightly`."
        ),
    ],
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
    from scaleda.report.options import ReportOptions
    from scaleda.workflows.report import default_title, is_scores, write_nights_report, write_report

    file, (*first, last) = home.output_location(out), words
    rows = reading.input(words[1:] or words, label_files)
    options = ReportOptions(
        title or default_title(rows), _columns(by), period, date_column, reading.date_format
    )
    if len(first) < 2 and is_scores(last):
        write_nights_report(last, first[0] if first else None, trust_code, file, overwrite, options)
    elif first:
        write_report(open_model(first[0], trust_code), rows, file, overwrite, options)
    else:
        raise ScaledaError("Give a model and an INPUT of rows, or the --out of `scaleda nightly`.")
    print_result(file)
