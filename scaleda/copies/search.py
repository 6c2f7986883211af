"""The search for copies in a dataset, such as retweets, templates and repeated rows.

Rows that are alike form a cluster, of which one row is kept, so that no split or fold can have it
on both sides. `_thin` says when more are.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Self, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy

from scaleda.arrays.dense import Array, contiguous, inverse_permutation, to_mask
from scaleda.arrays.hashing import hash_bytes
from scaleda.arrays.lookup import HashIndex
from scaleda.arrays.ragged import ranges
from scaleda.copies.signatures import (
    MinHash,
    are_alike,
    band_keys,
    content_hashes,
    signature_width,
)
from scaleda.dataset.dataset import Dataset
from scaleda.dataset.label_files import LabelFiles
from scaleda.dataset.random_labels import are_random
from scaleda.dataset.splits import Split
from scaleda.dataset.subset import Subset
from scaleda.dataset.validation import COPIES, IS_JUDGED
from scaleda.engine import Engine
from scaleda.threads import map_in_threads

_T = TypeVar("_T")
_SIGNATURE_BYTES = 64 << 20  # of all rows; beyond this, signatures get shorter
_KEYS = 9  # the whole signature and 8 bands, which miss 1.5% of the pairs that are just alike
_LEAST_ROWS = 100  # with fewer different rows, too little is left to learn from unless copies stay
_MIXED_ROWS = 8  # that are enough to show how often each label goes with a text
_COMMON_ROWS = 10  # kept with various labels; such an item is like a word, which will come again
LOCAL_SHARDS = 64  # one machine reads so many sooner than an engine starts its workers


@dataclass(frozen=True)
class Copies:
    """What is known of each of a dataset's N rows, in the order of `rows`."""

    dataset: Dataset
    minhash: MinHash
    signatures: Array  # (N, width)
    rows: Array  # the place in the dataset
    originals: Array  # the number of the best row of its cluster and label, which may be its own
    is_kept: Array
    keys: Array  # by which it is split
    is_labelled: Array
    is_judged: Array  # figures of validation may rest on it
    has_chosen_labels: bool  # by `scaleda label next`, so that only the random ones are judged

    @classmethod
    def find(cls, dataset: Dataset, files: LabelFiles, engine: Engine) -> Self:
        """The engine's workers make the signatures, and this process compares them."""
        minhash = MinHash.fit(dataset.whole)
        width = signature_width(dataset.manifest.rows, _SIGNATURE_BYTES)
        parts = map_shards(partial(_read_shard, dataset, files, minhash, width), dataset, engine)
        facts = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        keys, labels, of_item = facts["key"], facts["label"], facts["has_item_label"]
        clusters = _clusters(facts["signature"])
        has_groups = dataset.manifest.columns.has_groups
        firsts, originals, is_kept = _thin(clusters, keys, labels, of_item, has_groups)
        if has_groups:
            kept = np.bincount(clusters, is_kept)[clusters]
            is_mixed = np.bincount(clusters, is_kept & (labels != labels[firsts]))[clusters] > 0
            is_judged = (kept == 1) | (is_mixed & (kept >= _COMMON_ROWS))
        else:  # a cluster's rows go to the same side of every split, where one of them is judged
            is_judged, keys = firsts == np.arange(len(keys)), keys[firsts]
        is_random, is_labelled = np.ones(len(keys), bool), labels != 0
        for level, ids in ((of_item, facts["content"]), (is_labelled & ~of_item, facts["key"])):
            is_random[level] = are_random(ids[level])
        known = facts["row"], originals, is_kept, keys, is_labelled, is_judged & is_random
        return cls(dataset, minhash, facts["signature"], *known, not is_random.all())

    @property
    def count(self) -> int:
        """The number of rows that are not kept."""
        return int(np.count_nonzero(~self.is_kept))

    def learned_in(self, split: Split) -> Array:
        """Whether a training on this split learns each row's label, if only from a copy."""
        keys = np.where(self.is_kept, self.keys, self.keys[self.originals])
        return np.asarray(self.is_labelled & split.contains(keys))

    def without(self) -> Dataset:
        """The dataset without those rows. Each original says how many rows it stands for."""
        counts = np.bincount(self.originals, minlength=len(self.rows)).astype(np.int32)
        columns = {COPIES: counts, IS_JUDGED: self.is_judged}
        columns |= {} if self.is_judged.all() else {"key": self.keys.view(np.int64)}
        kept = np.flatnonzero(self.is_kept)
        return Subset.of(self.dataset, self.rows[kept], **{n: v[kept] for n, v in columns.items()})

    def marked(self) -> Dataset:
        """The dataset with all its rows, of which the copies stand for none."""
        counts = np.bincount(self.rows[self.originals], minlength=len(self.rows))
        return Subset.of(self.dataset, np.arange(len(counts)), **{COPIES: counts})


def without_copies(dataset: Dataset, files: LabelFiles, engine: Engine) -> Dataset:
    """The dataset without the rows that only repeat others."""
    return Copies.find(dataset, files, engine).without()


def map_shards(task: Callable[[int], _T], dataset: Dataset, engine: Engine) -> list[_T]:
    """The results of a quick task for each shard's number, in order."""
    engine = engine.on_cpus() if len(dataset) > LOCAL_SHARDS else Engine()
    engine.require_shared(reads=dataset.folder)
    found = dict(engine.map(lambda n, device: (n, task(n)), len(dataset), in_threads=True))
    return [found[number] for number in range(len(dataset))]


def _read_shard(
    dataset: Dataset, files: LabelFiles, minhash: MinHash, width: int, number: int
) -> dict[str, Array]:
    """The facts of each row. With no ids, a group's rows come in an order of their content."""
    columns, blocks = dataset.manifest.columns, []
    first = sum(info.rows for info in dataset.manifest.shards[:number])
    for rows, signatures in minhash.signatures(dataset.shard(number), width):
        rows = files.join(rows)
        keys, own = rows["key"].to_numpy().view(np.uint64), _label_hashes(rows["item_label"])
        facts = {
            "signature": signatures,
            "row": first + np.arange(len(rows)),
            "key": keys,
            "content": content_hashes(rows) if columns.has_groups else keys,
            "label": np.where(own != 0, own, _label_hashes(rows["label"])),
            "has_item_label": own != 0,
        }
        if columns.group and not (columns.id or columns.order):
            groups = np.cumsum(keys != np.roll(keys, 1))
            order = np.lexsort((own, facts["content"], groups))
            facts = {name: values[order] for name, values in facts.items()}
        blocks.append(facts)
        first += len(rows)
    return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}


def _label_hashes(column: pa.ChunkedArray) -> Array:
    """A hash of each label, or 0 where there is none."""
    labels = contiguous(column)
    texts = pc.binary_join(labels, ",") if pa.types.is_list(labels.type) else labels
    return np.asarray(hash_bytes(texts) * to_mask(labels.is_valid()))


def _clusters(signatures: Array) -> Array:
    """(N,) a number that rows share if they are alike, or are linked by rows that are.

    A row is compared only with the first row of each of its keys, so the time is linear.
    """
    count = len(signatures)

    def links(keys: Array) -> Array:
        firsts = _first_places(keys)
        later = np.flatnonzero(firsts != np.arange(count))
        later = later[are_alike(signatures[later], signatures[firsts[later]])]
        return np.array([later, firsts[later]], np.int32)

    pairs = np.hstack(list(map_in_threads(links, islice(band_keys(signatures), _KEYS))))
    graph = scipy.sparse.coo_array((np.ones(pairs.shape[1], bool), tuple(pairs)), (count, count))
    return np.asarray(scipy.sparse.csgraph.connected_components(graph, directed=False)[1])


def _thin(
    clusters: Array, keys: Array, labels: Array, of_item: Array, has_groups: bool
) -> tuple[Array, Array, Array]:
    """For each row: the best of its cluster, the best that has its label too, and if it is kept.

    The best row has a label, and the lowest key, so of two groups with the same rows one stays
    whole. If the labels of a cluster agree, only that row is kept. If they differ, a few are, in
    proportion. Where it is usual for an item to be in many groups, as songs are in playlists, more
    are kept, since that is what tells which items go together.
    """
    sizes = np.bincount(clusters)[clusters]
    firsts, originals, is_kept = np.arange(len(keys)), np.arange(len(keys)), sizes == 1
    rows = np.flatnonzero(sizes > 1)
    rows = rows[np.lexsort((keys[rows], ~of_item[rows], labels[rows] == 0))]
    cluster, own = clusters[rows].astype(np.uint64), labels[rows]
    first, first_alike = _first_places(cluster), _first_places(cluster + own)
    firsts[rows], originals[rows] = rows[first], rows[np.where(own == 0, first, first_alike)]

    is_counted = (own != 0) | (own[first] == 0)  # a row with no label adds nothing to one that has
    is_mixed = np.bincount(first, is_counted & (own != own[first]))[first] > 0
    usual = 4 * (np.median(sizes) - 1) * has_groups
    most = np.select([is_mixed, own == 0], [max(_MIXED_ROWS, usual), max(1, usual)], 1)
    counts = np.bincount(first_alike)
    ranks = ranges(0 * counts, counts)[inverse_permutation(first_alike.argsort(kind="stable"))]
    shares = counts[first_alike] / np.bincount(first, is_counted)[first]
    most = np.maximum(most, _LEAST_ROWS // (clusters.max() + 1))
    is_kept[rows] = is_counted & (ranks < shares * most)
    return firsts, originals, is_kept


def _first_places(keys: Array) -> Array:
    """The place at which each of the keys stands first."""
    return HashIndex(keys).find(keys)
