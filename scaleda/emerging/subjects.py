"""From samples of recent and earlier rows to the subjects that have emerged, with their names."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse

from scaleda.arrays.dense import Array, contiguous, to_mask
from scaleda.arrays.ragged import Ragged
from scaleda.artifact.row_sample import RowSample
from scaleda.artifact.saved_model import SavedModel
from scaleda.artifact.topic import Example
from scaleda.copies.search import without_copies
from scaleda.dataset.dataset import Dataset
from scaleda.dataset.label_files import LabelFiles
from scaleda.dataset.subset import Subset
from scaleda.dataset.validation import copy_counts
from scaleda.emerging.surges import Surge, find_surges
from scaleda.engine import Engine
from scaleda.errors import ScaledaError
from scaleda.inference.options import ScoreOptions
from scaleda.inference.predictor import Predictor
from scaleda.inference.sources import TableSource
from scaleda.inference.subject import Absorber, Subject
from scaleda.inputs.text import KIND as TEXT
from scaleda.inputs.text import text_columns
from scaleda.text.accents import word_keys
from scaleda.text.tokeniser import tokenise
from scaleda.topics.phrases import phrase_names
from scaleda.topics.sampling import one_vote_a_group
from scaleda.topics.top_words import STRAY

MOST_ROWS, _MOST_WORDS = 50_000, 3_000_000  # in a sample
MOST_SUBJECTS = 10
_WORDS, _TYPICAL, _SCORED, _NAMED, _CONTRAST = 10, 5, 200, 300, 2000  # the last three count rows
_LEAST_ABSORBED = 0.1


@dataclass(frozen=True)
class TextSample:
    """Some rows without their copies, and the words that each holds."""

    rows: pa.Table
    words: pa.Array  # (V,) without stop words and numbers
    texts: scipy.sparse.csr_array  # (N, V) ones and zeros
    scale: float  # how many rows of the input each stands for, beside its copies

    @classmethod
    def of(cls, model: SavedModel, dataset: Dataset, total: int | None = None) -> Self:
        """A sample of a dataset, which stands for a `total` of rows."""
        data, version = dataset.manifest, model.manifest.tokeniser
        some = Subset.sample(dataset, min(MOST_ROWS, _MOST_WORDS * data.rows // max(1, data.words)))
        originals = without_copies(some, LabelFiles(), Engine())
        shards = (originals.shard(n) for n, info in enumerate(some.manifest.shards) if info.rows)
        rows = pa.concat_tables(block for shard in shards for block in shard.blocks())
        rows = rows.drop_columns([name for name in rows.column_names if name.startswith("words_")])
        rows = rows.replace_schema_metadata({"types": json.dumps(data.types)})
        tokens = tokenise(TEXT.content(rows), version)
        keys = word_keys(tokens.dictionary, version).dictionary_encode().indices.to_numpy()
        words = tokens.dictionary.take(np.unique(keys, return_index=True)[1])
        is_idle = pc.or_(pc.is_in(words, model.stop_words), pc.match_substring_regex(words, STRAY))
        lists = Ragged(tokens.indices.offsets, keys[tokens.indices.values])
        ones = np.ones(len(lists.values), np.float32)
        texts = scipy.sparse.csr_array((ones, lists.values, lists.offsets), (len(rows), len(words)))
        texts.sum_duplicates()
        used, scale = np.flatnonzero(~to_mask(is_idle)), (total or data.rows) / some.manifest.rows
        return cls(rows, words.take(used), texts[:, used].sign(), scale)

    @cached_property
    def groups(self) -> Array:
        """(N,) the number of each row's group."""
        return np.asarray(contiguous(self.rows["group_id"]).dictionary_encode().indices)

    def surges(self, model: SavedModel, earlier: Self | None = None) -> list[Surge]:
        """Those since the `earlier` rows, or else since the model's training, the largest first."""
        if earlier:
            own, theirs = (word_keys(s.words, model.manifest.tokeniser) for s in (self, earlier))
            places = pc.index_in(own, theirs).fill_null(-1).to_numpy()
            before = np.append(earlier.texts.sum(0), 0)[places], len(earlier.rows)
        elif known := model.vocabulary:  # a word that it lacks may have been too rare to keep
            is_full = len(known) >= model.manifest.settings["vocabulary_size"]
            least = known.rows.min() if is_full else model.manifest.settings["min_count"]
            before = known.rows_holding(self.words).clip((least - 1) / 2), known.counted_rows
        else:
            raise ScaledaError(
                "The model has no counts of words to compare with. Give earlier rows too, and "
                "name the first recent day with --date-column and --since."
            )
        found = find_surges(self.texts, self.groups, *before)
        return sorted(found, key=lambda surge: -self._importance(surge))[:MOST_SUBJECTS]

    def subjects(self, model: SavedModel, earlier: Self | None = None) -> list[Subject]:
        """The same surges, described for people."""
        surges, copies = self.surges(model, earlier), copy_counts(self.rows)
        names, subjects = self._names(model, surges) if surges else {}, []
        for number, surge in enumerate(surges, 1):
            words, rows = self.words.take(surge.words[:_WORDS]).to_pylist(), surge.rows
            firsts = rows[np.sort(np.unique(self.groups[rows], return_index=True)[1])]
            count, share = round(self.scale * copies[rows].sum()), copies[rows].sum() / copies.sum()
            subject = Subject(
                name=names.get(number) or ", ".join(words[:3]),
                words=words,
                rows=count,
                groups=len(firsts) if model.manifest.columns.has_groups else count,
                share=round(float(share), 5),
                share_before=round(surge.rows_before / len(self.rows), 5),
                topics=self._absorbers(model, rows),
                typical=[self._example(row) for row in firsts[:_TYPICAL].tolist()],
            )
            subjects.append(subject)
        return subjects

    def _importance(self, surge: Surge) -> float:
        """The rows that it has gained, which count for less if few groups wrote them."""
        sizes = np.bincount(self.groups[surge.rows])
        return float((len(surge.rows) - surge.rows_before) * np.sqrt(sizes.sum() / (sizes @ sizes)))

    def _names(self, model: SavedModel, surges: list[Surge]) -> dict[int, str]:
        """By their number from 1, beside some of the other rows."""
        rest = np.delete(np.arange(len(self.rows)), np.concatenate([s.rows for s in surges]))
        parts = [_spaced(rest, _CONTRAST), *(_spaced(surge.rows, _NAMED) for surge in surges)]
        rows, numbers = np.concatenate(parts), np.repeat(range(len(parts)), [*map(len, parts)])
        texts = self.rows.select(text_columns(self.rows)).take(rows)
        votes = one_vote_a_group(numbers, self.groups[rows])
        return phrase_names(
            RowSample(texts, np.zeros((len(rows), 0)), numbers, votes), model.stop_words
        )

    def _absorbers(self, model: SavedModel, rows: Array) -> list[Absorber]:
        some = self.rows.take(np.sort(_spaced(rows, _SCORED)))
        counts, source = (
            np.zeros(len(model.topics)),
            TableSource(model, some, model.manifest.columns),
        )
        for scored in Predictor(model, ScoreOptions(top=1)).score(source):
            answers = scored.scores.groups if model.reads_documents else scored.scores.items
            assert answers is not None
            counts += np.bincount(pc.index_in(answers["topic"], model.topic_ids), None, len(counts))
        order, shares = np.argsort(-counts, kind="stable"), counts / counts.sum()
        return [
            Absorber(
                topic=model.topics[k].topic, name=model.topics[k].name, share=round(shares[k], 3)
            )
            for k in order[: max(1, (shares >= _LEAST_ABSORBED).sum())]
        ]

    def _example(self, row: int) -> Example:
        return Example(id=self.rows["item_id"][row].as_py(), **TEXT.preview(self.rows, row))


def _spaced(rows: Array, most: int) -> Array:
    return rows[:: max(1, -(-len(rows) // most))]
