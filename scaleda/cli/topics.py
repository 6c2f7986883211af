"""`scaleda topics`: listing a model's topics, and the actions that find, name and edit them."""

import os
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from scaleda.chat import ChatServer
from scaleda.cli import show, show_topics
from scaleda.cli.console import print_result, say
from scaleda.cli.options import Json, ReadOptions, TrustCode, expand_option_groups
from scaleda.errors import ScaledaError
from scaleda.storage import home
from scaleda.topics.llm_names import describe_topics, evidence, topics_to_name
from scaleda.topics.search import find_topics
from scaleda.workflows.examples import Rows, with_typical_items
from scaleda.workflows.models import LoadedModel, open_model, rename_topic, store_description

if TYPE_CHECKING:
    from scaleda.workflows.edit_topics import Action

app = typer.Typer()
_USAGE = {
    "": "MODEL [--tree] [--input FILE] [--json]",
    "find": "MODEL TEXT [--json]",
    "rename": 'MODEL TOPIC "NEW NAME"',
    "name": "MODEL --endpoint URL --llm NAME [--input FILE] [--dry-run] [--overwrite] [--json]",
    "merge": "MODEL TOPIC TOPIC... --out DIR [--overwrite]",
    "split": "MODEL TOPIC... --out DIR [--input FILE] [--overwrite]",
    "drop": "MODEL TOPIC... --out DIR [--overwrite]",
}
_HELP = "List a model's topics. Or find, name, merge, split or drop some.\n\n\b\n" + "\n".join(
    f"scaleda topics {action} {usage.partition(' [')[0]}".replace("  ", " ")
    for action, usage in _USAGE.items()
)


def _option(panel: str, help: str, *names: str, metavar: str | None = None) -> Any:
    return Option(*names, help=help, metavar=metavar, rich_help_panel=panel)


_EDITING, _NAMING = "Merging, splitting and dropping", "Naming by a language model"


@app.command(help=_HELP)
@expand_option_groups
def topics(
    words: Annotated[
        list[str], Argument(metavar="[ACTION] MODEL ...", help="As in one of the lines above.")
    ],
    reading: ReadOptions,
    tree: Annotated[bool, Option("--tree", help="Show the topics under broader ones.")] = False,
    json: Json = False,
    out: Annotated[
        str | None, _option(_EDITING, "The folder of the new model.", metavar="DIR")
    ] = None,
    inputs: Annotated[
        list[str] | None,
        Option(
            "--input",
            metavar="FILE",
            help="Rows to show, name or split by. By default, those of training.",
        ),
    ] = None,
    endpoint: Annotated[
        str | None, _option(_NAMING, "An OpenAI-compatible server.", metavar="URL")
    ] = None,
    llm: Annotated[str | None, _option(_NAMING, "Its language model.", metavar="NAME")] = None,
    dry_run: Annotated[
        bool, _option(_NAMING, "Print what would be sent, and send nothing.", "--dry-run")
    ] = False,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace a model in --out, or an LLM's earlier names.")
    ] = False,
    trust_code: TrustCode = False,
) -> None:

    is_action = words[0] in _USAGE and (len(words) > 1 or not os.path.exists(words[0]))
    action, arguments = (words[0], words[1:]) if is_action else ("", words)
    flags = {"--tree": tree, "--out": out, "--input": inputs, "--overwrite": overwrite}
    flags |= {"--endpoint": endpoint, "--llm": llm, "--dry-run": dry_run}
    if unused := [flag for flag, value in flags.items() if value and flag not in _USAGE[action]]:
        raise ScaledaError(f"{unused[0]} has no use here. {_usage(action)}")
    rows = reading.input(inputs) if inputs else None
    match action, arguments:
        case "", [model]:
            saved = open_model(model, trust_code).model
            show_topics.listing(saved if tree else with_typical_items(saved, rows), tree, json)
        case "find", [model, *text] if text:
            found = find_topics(open_model(model, trust_code).model, " ".join(text))
            (show.as_json if json else show_topics.found)(found)
        case "rename", [model, topic, name]:
            rename_topic(model, topic, name, trust_code)
            say(f"{topic} is now called {name.strip()}.")
        case "name", [model] if endpoint and llm:
            _name(
                open_model(model, trust_code),
                rows,
                ChatServer.at(endpoint, llm),
                dry_run,
                overwrite,
                json,
            )
        case ("merge" | "split" | "drop") as edit, [model, *ids] if ids and out:
            _edit(open_model(model, trust_code), edit, ids, rows, out, overwrite)
        case _:
            raise ScaledaError(_usage(action))


def _usage(action: str) -> str:
    if action:
        return f"Write: scaleda topics {action} {_USAGE[action]}"
    return f"Give a model, or first one of the actions {', '.join(filter(None, _USAGE))}."


def _name(
    loaded: LoadedModel, rows: Rows, server: ChatServer, dry_run: bool, again: bool, json: bool
) -> None:
    model, found = with_typical_items(loaded.model, rows), {}
    wanted = topics_to_name(model.topics, server.llm, again)
    if dry_run:
        say(f"This would be sent to {server}, one topic at a time:")
        show.as_json({topic.topic: evidence(topic) for topic in wanted})
        return
    try:
        for topic, description in describe_topics(model.topics, server, again):
            store_description(loaded, topic, description)
            found[topic.subject] = description
    except ScaledaError as error:
        saved = (
            f" The first {len(found)} answers are saved, and the same command asks for the rest."
        )
        raise ScaledaError(f"{error}{saved * bool(found)}") from None
    if not wanted:
        say(f"{server.llm} has described every topic already. To ask again, add --overwrite.")
    show_topics.listing(model.described(found), False, json)


def _edit(
    loaded: "LoadedModel",
    action: "Action",
    ids: list[str],
    rows: Rows,
    out: str,
    overwrite: bool,
) -> None:
    from scaleda.workflows.edit_topics import edit_topics

    folder = home.output_location(out)
    edited = edit_topics(loaded, action, ids, rows)
    edited.save_to(folder, overwrite)
    show.topic_changes(edited.manifest)
    print_result(folder)
