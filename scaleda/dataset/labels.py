"""Which label a cell means, where people have typed it in several ways or marked it as unknown."""

from collections.abc import Callable, Iterable, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from scaleda.inputs.cells import as_labels, is_list

# As people, spreadsheets, pandas and databases write "no value". `none` and `NA` can be classes.
UNKNOWN_LABELS = r"n/a #n/a null nan <na> \n #div/0! #value! #ref! #name? #num! #null!".split()
Respelling = dict[str, str | None]  # the label that each spelling stands for, where that differs


def find_respelling(counts: Mapping[str, int], known: Iterable[str]) -> Respelling:
    """A `known` label keeps its spelling. Others take that of one like them, or the commonest."""
    labels = [*dict.fromkeys(known)]
    fixed = len(labels)
    labels += sorted(counts.keys() - set(labels), key=lambda label: (-counts[label], label))
    keys, meant = folded(pa.array(labels, pa.string())).to_pylist(), Respelling()
    for position, (label, key) in enumerate(zip(labels, keys, strict=True)):
        meant.setdefault(key, None if key in UNKNOWN_LABELS and position >= fixed else label)
    pairs = zip(labels[fixed:], keys[fixed:], strict=True)
    return {label: meant[key] for label, key in pairs if meant[key] != label}


def respell(labels: pa.Array, respelling: Respelling) -> pa.Array:
    """Classes, or lists of tags, as they are meant. Beside other tags, one such as `null` stays."""
    written, meant = (pa.array(each, pa.string()) for each in (respelling, respelling.values()))
    unknown = pc.is_in(_joined(labels), written.filter(meant.is_null()))
    labels = _each(labels, lambda v: pc.coalesce(meant.take(pc.index_in(v, written)), v))
    return pc.if_else(unknown, None, labels)


def folded(labels: pa.Array) -> pa.Array:
    """A text for each class or list of tags, which case and spaces do not change."""

    def fold(values: pa.Array) -> pa.Array:
        lower = pc.utf8_lower(pc.utf8_normalize(values, "NFD"))
        return pc.replace_substring_regex(lower, r"[\s\pZ]+", " ")

    if is_list(labels.type):
        return _joined(_each(labels, fold))
    distinct = labels.dictionary_encode()
    return fold(distinct.dictionary).take(distinct.indices)


def _each(labels: pa.Array, change: Callable[[pa.Array], pa.Array]) -> pa.Array:
    if not is_list(labels.type):
        return change(labels)
    tags = pa.ListArray.from_arrays(labels.offsets, change(labels.values))
    return as_labels(pc.if_else(labels.is_null(), None, tags), "label")


def _joined(labels: pa.Array) -> pa.Array:
    return pc.binary_join(labels, ", ") if is_list(labels.type) else labels
