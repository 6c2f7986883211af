"""Converting one of the user's columns to ids, labels, tags, numbers or text."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scaleda.arrays.dense import Array, contiguous, to_mask
from scaleda.arrays.ragged import offsets_from_lengths
from scaleda.arrays.strings import replace_all
from scaleda.errors import ScaledaError
from scaleda.inputs.python_values import OBJECTS

TAGS = "list of "  # before the type of a tag
_ROUNDED_ID = r"^-?\d(?:[.,]\d+)?[eE]\+\d+$"
NUMBER_PATTERN = r"^[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?$"
_SPELLINGS = (
    (r"^\((.*)\)$|^(.*)-$|^[−–](.*)$", r"-\1\2\3"),
    # Marks between thousands, where they cannot be taken for a decimal mark
    (r"^(-?\d{1,3})[ '’](\d{3})(?:[ '’](\d{3}))?(?:[ '’](\d{3}))?([.,]\d+)?$", r"\1\2\3\4\5"),
    (r"^(-?\d{1,3}),(\d{3})(?:,(\d{3}))?(?:,(\d{3}))?(\.\d+)$", r"\1\2\3\4\5"),
    (r"^(-?\d{1,3})\.(\d{3})(?:\.(\d{3}))?(?:\.(\d{3}))?(,\d+)$", r"\1\2\3\4\5"),
    (r"^(-?\d{1,3})[,.](\d{3})[,.](\d{3})(?:[,.](\d{3}))?$", r"\1\2\3\4"),
    (",", "."),
)


def type_name(values: pa.Array) -> str:
    """The type that the text of these ids or labels is turned back into on the way out."""
    kind = values.type
    if is_list(kind):
        return TAGS + type_name(values.flatten())
    is_plain = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)
    return str(kind) if is_plain else "string"


def is_tags(name: str) -> bool:
    """Whether a result of `type_name` stands for lists of tags."""
    return name.startswith(TAGS)


def restore_type(texts: pa.Array, name: str) -> pa.Array:
    """Ids, classes or single tags in the type that they came in."""
    return texts.cast(pa.type_for_alias(name.removeprefix(TAGS)))


def as_text(values: pa.Array, column: str) -> pa.Array:
    """Any plain value as its text. NaN is how pandas says null."""
    if values.type == OBJECTS:
        raise ScaledaError(f"Column {column!r} holds objects in some rows, not text or numbers.")
    try:
        if not pa.types.is_floating(values.type):
            return values.cast(pa.large_string())
        # A whole number reads the same whether it came as a float or as an integer.
        numbers = pc.if_else(pc.is_nan(values), None, values)
        is_whole = pc.and_(pc.equal(pc.floor(numbers), numbers), pc.less(pc.abs(numbers), 2.0**63))
        whole = pc.if_else(is_whole, numbers, None).cast(pa.int64(), safe=False)
        return pc.coalesce(whole.cast(pa.large_string()), numbers.cast(pa.large_string()))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise ScaledaError(
            f"Column {column!r} holds {str(values.type)[:80]}, not text or numbers."
        ) from None


def as_ids(values: pa.Array, column: str) -> pa.Array:
    """Ids as text, null where blank. Ids that were rounded on the way here are refused."""
    ids = as_text(values, column).cast(pa.string())
    if pa.types.is_integer(values.type):
        return ids
    rounded = pc.match_substring_regex(ids, _ROUNDED_ID)
    if pa.types.is_floating(values.type):
        exact = 2.0 ** (np.finfo(values.type.to_pandas_dtype()).nmant + 1)
        rounded = pc.greater_equal(pc.abs(values), exact)
    if pc.any(rounded).as_py():
        raise ScaledaError(
            f"Column {column!r} holds ids such as {values.filter(rounded)[0]}, which lost digits "
            "when a spreadsheet or a float column rounded them, so that different ids may have "
            "become one. Export the column again, as text or as integers."
        )
    return pc.if_else(pc.equal(pc.utf8_trim_whitespace(ids), ""), None, ids)


def as_labels(values: pa.Array, column: str) -> pa.Array:
    """Labels as trimmed text, or as sorted lists of distinct tags; null where unknown."""
    if is_list(values.type):
        return _as_tags(values, as_labels(values.flatten(), column))
    labels = pc.utf8_trim_whitespace(as_text(values, column)).cast(pa.string())
    return pc.if_else(pc.equal(labels, ""), None, labels)


def without_missing(values: pa.Array, column: str, unknown: tuple[str, ...]) -> pa.Array:
    """Labels with nulls in place of those that mean unknown."""
    if not unknown or is_list(values.type):
        return values
    return pc.if_else(pc.is_in(as_labels(values, column), pa.array(unknown)), None, values)


def split_tags(values: pa.Array, column: str, separator: str) -> pa.Array:
    """Cells such as `a|b`, `['a', 'b']` or `[]` as lists. Lists stay as they are."""
    if is_list(values.type):
        return values
    inner = pc.replace_substring_regex(as_labels(values, column), r"(?s)^\[(.*)\]$", r"\1")
    lists = pc.split_pattern(inner, separator)
    tags = pc.replace_substring_regex(lists.flatten(), r"""^\s*(?:'(.*)'|"(.*)")\s*$""", r"\1\2")
    return pa.ListArray.from_arrays(lists.offsets, tags, mask=lists.is_null())


def _as_tags(lists: pa.Array, tags: pa.Array) -> pa.Array:
    owners = np.repeat(np.arange(len(lists)), pc.list_value_length(lists).fill_null(0))
    pairs = pa.table({"row": owners, "tag": tags}).drop_null().group_by(["row", "tag"])
    distinct = pairs.aggregate([]).sort_by([("row", "ascending"), ("tag", "ascending")])
    offsets = offsets_from_lengths(np.bincount(distinct["row"], minlength=len(lists))).astype(
        np.int32
    )
    return pa.ListArray.from_arrays(offsets, contiguous(distinct["tag"]), mask=lists.is_null())


def as_tag_lists(labels: pa.Array) -> pa.Array:
    """Stored labels as lists. A class is a list of one."""
    if pa.types.is_list(labels.type):
        return labels
    offsets = offsets_from_lengths(to_mask(labels.is_valid())).astype(np.int32)
    tags = labels.cast(pa.string()).drop_null()
    return pa.ListArray.from_arrays(offsets, tags, mask=labels.is_null())


def without_quote_mark(values: pa.Array) -> pa.Array:
    """Texts or tags without the quote mark that keeps a CSV's cell from being a formula."""
    if not is_list(values.type):
        return pc.replace_substring_regex(values, r"^'(\s*[-+=@])", r"\1")
    return _as_tags(values, without_quote_mark(values.flatten()))


def as_numbers(labels: pa.Array) -> Array:
    """Stored labels as numbers, however a spreadsheet writes them; NaN for any other."""
    if labels.type != pa.string():
        return np.full(len(labels), np.nan)
    texts = labels
    if not pc.all(pc.match_substring_regex(labels, NUMBER_PATTERN)).as_py():
        texts = replace_all(pc.utf8_normalize(labels, "NFKC"), _SPELLINGS)
    parsed = pc.if_else(pc.match_substring_regex(texts, NUMBER_PATTERN), texts, None).cast(
        pa.float64()
    )
    numbers = parsed.to_numpy(zero_copy_only=False)
    return np.where(np.isfinite(numbers), numbers, np.nan)


def is_list(kind: pa.DataType) -> bool:
    """Whether an Arrow type is any kind of list."""
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def is_text(kind: pa.DataType) -> bool:
    """Whether an Arrow type is any kind of string."""
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def find_blanks(values: pa.Array) -> Array:
    """A mask of the cells that hold nothing: a null, spaces, no bytes, or an empty list."""
    if is_text(values.type):
        values = pc.utf8_trim_whitespace(values).cast(pa.large_binary())
    if pa.types.is_binary(values.type) or pa.types.is_large_binary(values.type):
        return ~to_mask(pc.greater(pc.binary_length(values), 0))
    if is_list(values.type):
        return ~to_mask(pc.greater(pc.list_value_length(values), 0))
    return to_mask(pc.is_null(values, nan_is_null=True))
