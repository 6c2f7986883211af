"""The commands that keep a model in service: nightly scores, promotion and rollback."""

from typing import Annotated

import typer
from typer import Argument, Option

from scaleda.cli import show_operating
from scaleda.cli.console import print_result, say
from scaleda.cli.options import (
    Format,
    Inputs,
    Json,
    LabelFileOptions,
    Model,
    OutputOptions,
    ReadOptions,
    RunOptions,
    Track,
    TrustCode,
    expand_option_groups,
)
from scaleda.errors import ScaledaError
from scaleda.limits import LEASE_SECONDS, REQUEST_BYTES
from scaleda.nightly.checks import read_thresholds
from scaleda.nightly.dates import date_range
from scaleda.storage import home
from scaleda.storage.location import Location
from scaleda.workflows.forget import forget, remains
from scaleda.workflows.models import open_model
from scaleda.workflows.nightly import Checks, NightlyRequest, score_nights
from scaleda.workflows.score import ScoreRequest

HELD_BACK = 3  # the exit status if a night is held back
app = typer.Typer()
Name = Annotated[str, Argument(metavar="NAME", help="A registered model.")]


@app.command()
@expand_option_groups
def nightly(
    model: Model,
    inputs: Inputs,
    reading: ReadOptions,
    answers: OutputOptions,
    running: RunOptions,
    out: Annotated[str, Option(metavar="DIR", help="Gets a folder date=YYYY-MM-DD each night.")],
    date: Annotated[
        str, Option(metavar="D", help="YYYY-MM-DD, today or yesterday, in UTC.")
    ] = "yesterday",
    until: Annotated[str | None, Option(metavar="D", help="Backfill up to this date.")] = None,
    date_column: Annotated[
        str | None, Option(metavar="COL", help="Chooses a date's rows. Or put {date} in INPUT.")
    ] = None,
    memory: Annotated[bool, Option(help="Read each item in the light of its group's past.")] = True,
    half_life: Annotated[
        float | None, Option(metavar="DAYS", help="After which the past counts half.")
    ] = None,
    lease_seconds: Annotated[
        float, Option(min=1, help="How long a run that died on another machine blocks the next.")
    ] = LEASE_SECONDS,
    format: Format = "parquet",
    track: Track = True,
    trust_code: TrustCode = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Score published nights again.")] = False,
    checks: Annotated[
        Checks,
        Option(
            help="A broken night is held back, with exit status 3. strict holds back one that is "
            "only different too, warn publishes it as suspect, and off accepts it."
        ),
    ] = "broken",
    threshold: Annotated[
        list[str] | None, Option(metavar="CHECK=N", help="Such as volume=5. Repeatable.")
    ] = None,
    json: Json = False,
) -> None:
    """Score one date's new rows, or those of each date in a range."""

    days, thresholds = date_range(date, until), read_thresholds(threshold or [])
    rows = reading.input(inputs)
    loaded = open_model(model, trust_code)
    scoring = ScoreRequest(loaded, rows, running.chosen, answers.options(loaded.model), format)
    choices = date_column, memory, half_life, lease_seconds, track, overwrite, checks, thresholds
    request = NightlyRequest(scoring, home.output_location(out), *choices)
    nights = show_operating.nights(score_nights(request, days), loaded.model, json)
    if any(request.refuses(night.manifest) for night in nights):
        raise typer.Exit(HELD_BACK)


@app.command("forget")
def forget_command(
    out: Annotated[str, Argument(metavar="DIR", help="The --out of `scaleda nightly`.")],
    groups: Annotated[list[str] | None, Argument(metavar="GROUP...", help="Their ids.")] = None,
    date: Annotated[
        list[str] | None, Option(metavar="D", help="A whole night to forget. Repeatable.")
    ] = None,
) -> None:
    """Take groups or a bad night out of the group memory. What remains is listed."""
    if not (groups or date):
        raise ScaledaError("Name the groups to forget, or a night with --date.")
    days = [day for text in date or [] for day in date_range(text, None)]
    found = forget(folder := Location.of(home.input_path(out)), groups or [], days)
    for day in days:
        say(f"Forgot the night of {day}, for the memory and `shares`. All scores stay.")
    for group in groups or []:
        say(f"Forgot {group}." if group in found else f"The memory held nothing of {group}.")
    if groups:
        say("What remains, besides your own input and any dataset that was sharded from it:")
        for line in list(remains(folder, groups)) or ["Nothing."]:
            say(f"  {line}")


@app.command("register")
def register_command(model: Model, name: Name, trust_code: TrustCode = False) -> None:
    """Register a model: as the champion if it is the first version, else as the challenger."""
    from scaleda.workflows.register import register

    loaded = open_model(model, trust_code)
    version, is_new = register(loaded.model, name, loaded.name)
    if is_new:
        say(f"Registered version {version.number} of {name} as @{version.alias}.")
    else:
        say(f"This is already version {version.number} of {name}. No alias was moved.")
    print_result(version.uri)


@app.command("serve")
def serve_command(
    model: Model,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="The port to listen on.")] = 8000,
    max_bytes: Annotated[int, Option(min=1, help="The largest request.")] = REQUEST_BYTES,
    trust_code: TrustCode = False,
) -> None:
    """Answer POST /assign over HTTP. Given an alias, it follows promotions."""
    from scaleda.serving import serve

    serve(model, host, port, max_bytes=max_bytes, trust_code=trust_code)


@app.command()
@expand_option_groups
def promote(
    name: Name,
    reading: ReadOptions,
    label_files: LabelFileOptions,
    running: RunOptions,
    inputs: Annotated[
        list[str] | None, Argument(metavar="INPUT...", help="Labelled rows to compare on.")
    ] = None,
    version: Annotated[int | None, Option(min=1, help="By default, @challenger.")] = None,
    margin: Annotated[
        float, Option(help="The gain's lower 95% bound must pass this; 0.01 is one point.")
    ] = 0.0,
    force: Annotated[bool, Option("--force", help="Promote whatever the comparison says.")] = False,
    holdout: Annotated[
        bool, Option("--holdout", help="INPUT holds training rows: use only its holdout groups.")
    ] = False,
    json: Json = False,
    trust_code: TrustCode = False,
) -> None:
    """Make the challenger champion if it is surely better. A refusal has exit status 1."""
    from scaleda.workflows.promote import PromotionRequest, promote

    rows = reading.input(inputs, label_files) if inputs else None
    choices = version, margin, force, holdout, trust_code
    decision = promote(PromotionRequest(name, rows, running.chosen, *choices))
    show_operating.decision(decision, margin, json)
    if not decision.is_promoted:
        raise typer.Exit(1)


@app.command()
def rollback(
    name: Name,
    to: Annotated[int | None, Option(min=1, metavar="V", help="Go to this version.")] = None,
) -> None:
    """Give @champion back to the version that had it before. A repeat changes nothing."""
    from scaleda.integrations.mlflow.aliases import roll_back

    was, now = roll_back(name, to)
    if was == now:
        say(f"Already done: the champion of {name} is version {now.number}. --to V goes further.")
    else:
        say(f"The champion of {name} is version {now.number} again, instead of {was.number}.")
    print_result(now.uri)


@app.command()
def history(name: Name, json: Json = False) -> None:
    """List a registered model's versions, promotions and rollbacks, oldest first."""
    from scaleda.integrations.mlflow.history import read

    show_operating.history(*read(name), json)
