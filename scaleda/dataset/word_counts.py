"""Building a vocabulary from the word counts that each shard stores."""

import logging
from dataclasses import replace
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from scaleda.arrays.dense import contiguous, to_mask
from scaleda.arrays.hashing import hash_bytes
from scaleda.arrays.ragged import NO_LISTS, Ragged
from scaleda.dataset.dataset import Dataset
from scaleda.errors import ScaledaError
from scaleda.text import tokeniser
from scaleda.text.accents import word_keys
from scaleda.text.boilerplate import Boilerplate
from scaleda.text.languages import languages_of
from scaleda.text.stop_words import NEGATIONS
from scaleda.text.vocabulary import Vocabulary, VocabularySettings, stop_words

log = logging.getLogger(__name__)
_COUNTED_SHARDS = 64  # shards are random samples of the groups, and this many settle the ranking
_SAMPLED_BLOCKS = 3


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
    total = _join_spellings(total, version := dataset.manifest.tokeniser)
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
    words = contiguous(total["word"])
    return Vocabulary(words, columns, rows, is_stop, counted_rows, version=version)


def without_boilerplate(vocabulary: Vocabulary, dataset: Dataset) -> Vocabulary:
    """The vocabulary of a model that is not to read the passages which recur in the dataset."""
    shard = dataset.shard(0)
    hashes = {name: hash_bytes(words) for name, words in shard.file.dictionaries.items()}
    columns = [
        (Ragged.from_arrow(rows[name]), own)
        for rows in islice(shard.blocks(), _SAMPLED_BLOCKS)
        for name, own in hashes.items()
    ]
    texts = Ragged.stack([Ragged(c.offsets, own[c.values]) for c, own in columns] or [NO_LISTS])
    return replace(vocabulary, boilerplate=Boilerplate.of(texts))


def find_stop_words(dataset: Dataset) -> dict[str, str]:
    """The setting `stop_words`, if the dataset's texts are not all in English."""
    if not dataset.manifest.columns.text:
        return {}
    counts = dataset.shard(0).counts()
    if not (code := "+".join(languages_of(contiguous(counts["word"]), counts["rows"].to_numpy()))):
        return {}
    log.info("The texts' commonest words suggest stop_words=%s, which is used.", code)
    return {"stop_words": code}


def _join_spellings(counts: pa.Table, version: int) -> pa.Table:
    """Words that differ only in their accents, as one word in its commonest spelling."""
    if (words := contiguous(counts["word"])) is word_keys(words, version):
        return counts
    ranked = _commonest(counts.append_column("key", word_keys(words, version)), len(counts))
    joined = ranked.group_by(["column", "key"], use_threads=False).aggregate(
        [("word", "first"), ("rows", "sum")]
    )
    return joined.select(["column", "word_first", "rows_sum"]).rename_columns(counts.column_names)


def _merge(total: pa.Table, counts: pa.Table, most: int) -> pa.Table:
    both = pa.concat_tables([total, counts]).group_by(["column", "word"])
    merged = both.aggregate([("rows", "sum")]).rename_columns({"rows_sum": "rows"})
    most = max(most, 1_000_000)
    return _commonest(merged, most) if len(merged) > most else merged


def _commonest(counts: pa.Table, most: int) -> pa.Table:
    order = [("rows", "descending"), ("word", "ascending"), ("column", "ascending")]
    return counts.sort_by(order).slice(0, most)
