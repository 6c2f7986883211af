"""Building a vocabulary from the word counts that each shard stores."""

import logging

import pyarrow as pa
import pyarrow.compute as pc

from scaleda.arrays.dense import contiguous, to_mask
from scaleda.dataset.dataset import Dataset
from scaleda.errors import ScaledaError
from scaleda.text import tokeniser
from scaleda.text.languages import language_of
from scaleda.text.stop_words import NEGATIONS
from scaleda.text.vocabulary import Vocabulary, VocabularySettings, stop_words

log = logging.getLogger(__name__)
_COUNTED_SHARDS = 64  # shards are random samples of the groups, and this many settle the ranking


def build_vocabulary(dataset: Dataset, settings: VocabularySettings, holdout: bool) -> Vocabulary:
    """The commonest words of a dataset. With `holdout`, its holdout groups are not counted."""
    if dataset.manifest.tokeniser > tokeniser.VERSION:
        raise ScaledaError(
            f"{dataset.folder} was sharded with version {dataset.manifest.tokeniser} of the "
            f"tokeniser, and this scaleda has version {tokeniser.VERSION}. Upgrade scaleda."
        )
    shards = [dataset.shard(number) for number in range(min(len(dataset), _COUNTED_SHARDS))]
    total, counted_rows = None, 0
    for shard in shards:
        counts = shard.counts()
        if holdout:
            counts = counts.set_column(2, "rows", pc.subtract(counts[2], counts["holdout_rows"]))
        counts = counts.drop_columns("holdout_rows")
        total = counts if total is None else _merge(total, counts, 4 * settings.vocabulary_size)
        counted_rows += shard.rows_outside_holdout() if holdout else shard.info.rows
    assert total is not None
    stops = pa.array(stop_words(settings), pa.string())
    total = total.filter(pc.field("rows") >= settings.min_count)
    if settings.drop_stop_words:
        shown = NEGATIONS if settings.keep_negations else frozenset()
        hidden = pa.array(set(stop_words(settings)) - shown, pa.string())
        total = total.filter(~pc.field("word").isin(hidden))
    total = _commonest(total, settings.vocabulary_size)
    is_stop = to_mask(pc.is_in(contiguous(total["word"]), stops))
    if is_stop.all():
        raise ScaledaError(
            f"No word is left to learn from in {', '.join(dataset.manifest.columns.text)}: "
            f"the texts are empty, stop words, or rarer than min_count={settings.min_count}."
        )
    columns, rows = total["column"].to_numpy(), total["rows"].to_numpy()
    words, version = contiguous(total["word"]), dataset.manifest.tokeniser
    return Vocabulary(words, columns, rows, is_stop, counted_rows, version=version)


def find_stop_words(dataset: Dataset) -> dict[str, str]:
    """The setting `stop_words`, if the dataset's texts are in another language than English."""
    if not dataset.manifest.columns.text:
        return {}
    counts = dataset.shard(0).counts()
    if not (code := language_of(contiguous(counts["word"]), counts["rows"].to_numpy())):
        return {}
    log.info("The texts' commonest words suggest stop_words=%s, which is used.", code)
    return {"stop_words": code}


def _merge(total: pa.Table, counts: pa.Table, most: int) -> pa.Table:
    both = pa.concat_tables([total, counts]).group_by(["column", "word"])
    merged = both.aggregate([("rows", "sum")]).rename_columns({"rows_sum": "rows"})
    most = max(most, 1_000_000)
    return _commonest(merged, most) if len(merged) > most else merged


def _commonest(counts: pa.Table, most: int) -> pa.Table:
    order = [("rows", "descending"), ("word", "ascending"), ("column", "ascending")]
    return counts.sort_by(order).slice(0, most)
