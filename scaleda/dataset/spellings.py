"""Warnings about labels and ids that may be typing mistakes, but may as well be meant."""

import logging

import pyarrow as pa
import pyarrow.compute as pc

from scaleda.dataset.labels import UNKNOWN_LABELS
from scaleda.errors import examples

log = logging.getLogger(__name__)
_BLANKS = ["na", "-", "?"]
_NOBODY = "deleted|deleted user|removed|unknown|anonymous|none|guest|-1".split("|")
_LONGEST_PLACEHOLDER, _HEADER_ROWS = 16, 3


def check_labels(labels: pa.Array) -> None:
    """Warn of labels that are nearly the same, and of ones such as `?`."""
    _warn_of_variants(labels, "labels")
    if blanks := labels.filter(pc.is_in(_folded(labels), pa.array(_BLANKS))).to_pylist():
        log.warning("%s counts as a label. If it means unknown, give --missing.", examples(blanks))
    codes = set(labels.to_pylist())
    if {"-1", "0", "1", "2"} <= codes and all(code.isdigit() for code in codes - {"-1"}):
        log.warning("'-1' counts as a label. If it means unknown, give --missing -1.")


def placeholders(groups: pa.ChunkedArray) -> list[str]:
    """The ids among some rows' groups that probably stand for no one, and that rows share."""
    short = groups.filter(pc.less_equal(pc.binary_length(groups), _LONGEST_PLACEHOLDER))
    ids, counts = pc.value_counts(short).flatten()
    shared = ids.filter(pc.greater(counts, 1))
    bare = pc.utf8_trim(_folded(shared), "[]()<>")
    return list(
        shared.filter(pc.is_in(bare, pa.array(UNKNOWN_LABELS + _BLANKS + _NOBODY))).to_pylist()
    )


def warn_of_placeholders(found: set[str]) -> None:
    """Warn of each result of `placeholders`."""
    for name in sorted(found):
        log.warning(
            "The rows of %r count as one group. If it means unknown, give --missing %r.", name, name
        )


def check_first_rows(labels: pa.Array, column: str, where: str) -> None:
    """Warn if a file's first labels stand nowhere else, and look like further headers."""
    first, later = labels[:_HEADER_ROWS].to_pylist(), pc.unique(labels[_HEADER_ROWS:].drop_null())
    rows = [
        number
        for number, label in enumerate(first, 1)
        if label and label not in later.to_pylist()
        if label.endswith("?") or label.startswith("{") or column.casefold() in label.casefold()
    ]
    if rows and 3 * len(later) < len(labels):
        log.warning(
            "In %s, %s may be headers and not labels. If so, give --skip-rows %d.",
            *(where, examples(first[: rows[-1]]), rows[-1]),
        )


def check_groups(ids: pa.Array) -> None:
    """Warn of group ids that differ only in case, or that have spaces around them.

    It sees one shard, which two such ids seldom share, so padded ids draw a warning on their own.
    """
    padded = ids.filter(pc.not_equal(ids, pc.utf8_trim_whitespace(ids)))
    if not _warn_of_variants(ids, "groups") and len(padded):
        log.warning("The spaces around %s count as part of the id.", examples(padded.to_pylist()))


def _warn_of_variants(values: pa.Array, what: str) -> bool:
    alike = pa.table({"value": values, "folded": _folded(values)}).group_by("folded", False)
    lists = alike.aggregate([("value", "list")])["value_list"]
    if alike := lists.filter(pc.greater(pc.list_value_length(lists), 1)).to_pylist():
        log.warning(
            "These %s differ only in case or spelling, and count as different: %s.",
            *(what, examples(alike)),
        )
    return bool(alike)


def _folded(values: pa.Array) -> pa.Array:
    plain = pc.utf8_trim_whitespace(pc.utf8_lower(pc.utf8_normalize(values, "NFKC")))
    return pc.replace_substring_regex(plain, r"\.0?$", "")
