"""Warnings about labels and ids that look like typing mistakes. None is ever changed."""

import logging

import pyarrow as pa
import pyarrow.compute as pc

from scaleda.errors import examples

log = logging.getLogger(__name__)
_BLANKS = pa.array("na n/a nan null - ? #n/a #div/0! #value! #ref! #name? #num!".split())


def check_labels(labels: pa.Array) -> None:
    """Warn of labels that differ only in case or spacing, and of ones such as `n/a`."""
    _warn_of_twins(labels, "labels")
    if blanks := labels.filter(pc.is_in(_folded(labels), _BLANKS)).to_pylist():
        log.warning("%s counts as a label. For an unknown one, leave it blank.", examples(blanks))


def check_groups(ids: pa.Array) -> None:
    """Warn of group ids that differ only in case, or that have spaces around them.

    It sees one shard, which two such ids seldom share, so padded ids draw a warning on their own.
    """
    padded = ids.filter(pc.not_equal(ids, pc.utf8_trim_whitespace(ids)))
    if not _warn_of_twins(ids, "groups") and len(padded):
        log.warning("The spaces around %s count as part of the id.", examples(padded.to_pylist()))


def _warn_of_twins(values: pa.Array, what: str) -> bool:
    alike = pa.table({"value": values, "folded": _folded(values)}).group_by("folded", False)
    lists = alike.aggregate([("value", "list")])["value_list"]
    if twins := lists.filter(pc.greater(pc.list_value_length(lists), 1)).to_pylist():
        log.warning(
            "These %s differ only in case or spelling, and count as different: %s.",
            *(what, examples(twins)),
        )
    return bool(twins)


def _folded(values: pa.Array) -> pa.Array:
    plain = pc.utf8_trim_whitespace(pc.utf8_lower(pc.utf8_normalize(values, "NFKC")))
    return pc.replace_substring_regex(plain, r"\.0?$", "")
