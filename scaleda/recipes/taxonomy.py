"""A taxonomy: reading it, and making its topics the classes."""

import re
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from scaleda.dataset import spellings
from scaleda.dataset.dataset import Dataset
from scaleda.dataset.stats import DatasetStats
from scaleda.dataset.validation import decode_column
from scaleda.errors import ScaledaError, examples, suggest
from scaleda.inputs.cells import as_labels, is_list, is_tags
from scaleda.inputs.columns import Columns
from scaleda.inputs.text import KIND as TEXT
from scaleda.models.logistic_lda.settings import NamedTopic
from scaleda.models.novelty import OTHER
from scaleda.readers import require
from scaleda.readers.chunk import match_name
from scaleda.readers.small_tables import is_path, open_table

_COLUMNS = list(NamedTopic.model_fields)
_BETWEEN_KEYWORDS = re.compile(r"[,;|\n、，；]")


def read_taxonomy(given: dict[str, Any], encoding: str | None = None) -> dict[str, Any]:
    """The settings with a list of plain entries as `taxonomy`, where that is a file or a table.

    With `other=true`, seed words are the keywords of a taxonomy.
    """
    table = given.get("taxonomy")
    if given.get("other") and isinstance(seeds := given.get("seed_words"), dict) and table is None:
        table = [{"topic": name, "keywords": words} for name, words in seeds.items()]
        given = {key: value for key, value in given.items() if key != "seed_words"}
    if table is None:
        return {key: value for key, value in given.items() if key != "taxonomy"}
    if isinstance(table, list | tuple):
        rows = [row if isinstance(row, dict) else {"topic": row} for row in table]
        if not rows:
            return given
        table = {name: [row.get(name) for row in rows] for name in _COLUMNS}
    name = str(table) if is_path(table) else "The taxonomy"
    entries = [entry for entry in _entries(table, name, encoding) if any(entry.values())]
    _check(entries, name)
    return given | {"taxonomy": entries}


def _entries(table: Any, name: str, encoding: str | None) -> list[dict[str, Any]]:
    entries = []
    for part in open_table(table, _COLUMNS, encoding):
        require(["topic"], part.names, name)
        present = tuple(column for column in _COLUMNS if match_name(column, part.names))
        for chunk in part.chunks(Columns(keep=present)):
            for row, reason in chunk.broken.items():
                raise ScaledaError(f"{name}, {chunk.place(row)}: {reason}.")
            cells = {column: decode_column(chunk.table[column]) for column in present}
            plain = {c: v if is_list(v.type) else as_labels(v, c) for c, v in cells.items()}
            entries += pa.table(plain).to_pylist()
    return [entry | {"keywords": _keywords(entry.get("keywords"))} for entry in entries]


def _keywords(cell: str | list[Any] | None) -> list[str]:
    parts = _BETWEEN_KEYWORDS.split(cell) if isinstance(cell, str) else cell or []
    return [word for part in parts if (word := str(part or "").strip(" \t\r[]'\""))]


def _check(entries: list[dict[str, Any]], name: str) -> None:
    topics = [entry["topic"] for entry in entries]
    if not topics or None in topics:
        raise ScaledaError(f"{name} must name a topic in each row, and have at least one.")
    if repeated := sorted({topic for topic in topics if topics.count(topic) > 1}):
        raise ScaledaError(
            f"{name} lists {examples(repeated)} more than once. Give each topic one row, with "
            "commas between its keywords."
        )
    for names in (topics, {entry.get("parent") for entry in entries} - {None}):
        spellings.check_labels(pa.array(list(names), pa.string()))


def with_named_topics(
    stats: DatasetStats, taxonomy: Sequence[NamedTopic], has_other: bool
) -> DatasetStats:
    """The stats whose classes are the taxonomy's topics, and `other` if it is asked for."""
    named = [entry.topic for entry in taxonomy]
    if not (named or has_other):
        return stats
    if not (named or stats.classes):
        raise ScaledaError("other=true needs named topics: give labels, or a --taxonomy.")
    if named and not stats.has_text:
        raise ScaledaError("A taxonomy is matched with texts. For other items, label a few.")
    classes = sorted({*(named or stats.classes), *[OTHER] * has_other})
    if strangers := [label for label in stats.classes if label not in classes]:
        raise ScaledaError(
            f"The labels {examples(strangers, 5)} are not in the taxonomy. Add them to it, or "
            f"correct them. {suggest(strangers[0], classes)}"
        )
    if has_other and (alike := [c for c in classes if c != OTHER and c.casefold() == OTHER]):
        raise ScaledaError(f"other=true adds the topic 'other'. Spell {alike[0]!r} in that way.")
    counts = dict(zip(stats.classes, stats.class_counts, strict=True))
    if mute := [
        e.topic for e in taxonomy if not example_texts(e) and e.topic not in {*counts, OTHER}
    ]:
        raise ScaledaError(
            f"The names {examples(mute, 5)} say nothing of their topics. Give those a "
            "description, keywords or some labelled rows."
        )
    kind = stats.label_type
    if len(classes) > len(counts):
        kind = "list of string" if is_tags(kind) else "string"
    sizes = tuple(counts.get(name, 0) for name in classes)
    return stats.model_copy(
        update={"classes": tuple(classes), "class_counts": sizes, "label_type": kind}
    )


def example_texts(entry: NamedTopic) -> list[str]:
    """The texts that stand for a topic. A name that is a mere code, or `other`, says nothing."""
    name = re.sub(r"_+|(?<=[a-z]{2})(?=[A-Z][a-z])", " ", entry.topic)
    names = [name] if any(map(str.isalpha, name)) and name != OTHER else []
    described = [": ".join([*names, entry.description])] if entry.description else []
    return [*names, *described, *entry.keywords]


def used_acronyms(taxonomy: Sequence[NamedTopic], dataset: Dataset) -> tuple[str, ...]:
    """In lower case, the names and keywords such as `IT` that most rows write in capitals too."""
    names = {
        text for e in taxonomy for text in example_texts(e) if text.isalpha() and text.isupper()
    }
    if not names:
        return ()
    texts = TEXT.content(next(iter(dataset.shard(0).blocks())))

    def rows(name: str, ignore_case: bool) -> int:
        return int(
            pc.match_substring_regex(texts, rf"\b{name}\b", ignore_case=ignore_case).true_count
        )

    return tuple(name.lower() for name in sorted(names) if 2 * rows(name, False) > rows(name, True))
