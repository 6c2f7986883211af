"""Printing a model's topics for people to read: as a table, as a tree, or those that were found."""

from collections.abc import Iterator, Sequence
from typing import Any

from scaleda.artifact.saved_model import SavedModel
from scaleda.artifact.topic import Topic
from scaleda.cli import show
from scaleda.cli.console import print_result, say
from scaleda.topics.tree import Branch, topic_tree


def listing(model: "SavedModel", is_tree: bool, is_json: bool) -> None:
    """Print all topics of a model."""

    if is_json:
        show.as_json([each.public() for each in (topic_tree(model) if is_tree else model.topics)])
        return
    if is_tree:
        names = {topic.topic: _name(topic) for topic in model.topics}
        print_result("\n".join(_lines(topic_tree(model), names, "")))
    else:
        _table(model.topics)
    if writers := sorted({topic.named_by for topic in model.topics if topic.named_by}):
        print_result(
            f"\nNames with * and descriptions are by a language model: {', '.join(writers)}."
        )


def found(topics: Sequence[dict[str, Any]]) -> None:
    """Print the topics that are nearest to a text."""
    show.table(
        ["topic", "name", "probability", "size", "top words"],
        (
            [
                t["topic"],
                t["name"],
                f"{t['probability']:.1%}",
                f"{t['size']:.1%}",
                " ".join(t["words"][:10]),
            ]
            for t in topics
        ),
    )


def groups(found: Sequence[dict[str, Any]]) -> None:
    """Print the result of `scaleda groups`."""
    if not found:
        say("No group has any such row.")
        return
    show.table(
        [name.replace("_", " ") for name in found[0]],
        (
            [f"{v:.1%}" if isinstance(v, float) else str(v) for v in group.values()]
            for group in found
        ),
    )


def _name(topic: "Topic") -> str:
    """Blank if it only repeats the id, and with a star if a language model made it."""
    star = " *" * bool(topic.named_by and not topic.has_users_name)
    return "" if topic.name == topic.topic else topic.name + star


def _lines(branches: Sequence["Branch"], names: dict[str, str], indent: str) -> Iterator[str]:
    for branch in branches:
        title = f"{branch.topic}  {names[branch.topic]}" if branch.topic else branch.name
        yield f"{branch.size:>6.1%}  {indent}{' '.join(title.splitlines()).rstrip()}"
        yield from _lines(branch.children, names, indent + "    ")


def _table(found: Sequence["Topic"]) -> None:
    """Without the columns that are empty for this model."""

    def typical(topic: "Topic") -> str:
        if topic.typical and topic.typical[0].text:
            return topic.typical[0].text[:80]
        return ", ".join(example.id for example in topic.typical)

    columns = {
        "topic": [topic.topic for topic in found],
        "name": [_name(topic) for topic in found],
        "size": [f"{topic.size:.1%}" for topic in found],
        "note": [
            "dead" if t.is_dead else f"repeats {t.duplicate_of}" if t.duplicate_of else ""
            for t in found
        ],
        "mean label": ["" if t.mean_label is None else f"{t.mean_label:.3g}" for t in found],
        "commonest labels": [
            ", ".join(f"{x.label} {x.share:.0%}" for x in t.labels if x.share >= 0.1) for t in found
        ],
        "description": [topic.description or "" for topic in found],
        "top words": [" ".join(topic.words[:10]) for topic in found],
        "most typical": ["" if topic.description else typical(topic) for topic in found],
    }
    columns = {title: cells for title, cells in columns.items() if any(cells)}
    show.table(list(columns), zip(*columns.values(), strict=True))
