"""Teaching a trained model what its topics' rows are like, for the column `novelty`."""

from dataclasses import replace

import numpy as np

from scaleda.arrays.dense import UNKNOWN, Array
from scaleda.artifact.saved_model import SavedModel
from scaleda.batching.batch import Batch
from scaleda.models.novelty import OTHER, Novelty

_MOST_ROWS, _MOST_WORDS, _MOST_NUMBERS = 30_000, 1_000_000, 10_000_000


class NoveltySample:
    """Keeps the first training batches that it is shown, with the topic of each row."""

    def __init__(self, model: SavedModel) -> None:
        self._model, self._filled = model, 0.0
        self._batches: list[Batch] = []
        self._topics: list[Array] = []

    @property
    def is_full(self) -> bool:
        """Whether more batches would be ignored."""
        return self._filled >= 1 or bool(self._model.scorer.own_novelty())

    def add(self, batch: Batch, probabilities: Array) -> None:
        """Take a batch, with its rows' `probabilities` (N, K) of the topics."""
        if not self.is_full:
            kept = {n: v for n, v in batch.inputs.items() if n in ("words", "unknown", "vector")}
            self._batches.append(replace(batch, inputs=kept))
            self._topics.append(probabilities.argmax(1))
            self._filled += max(
                len(batch.keys) / _MOST_ROWS,
                len(batch.words.values) / _MOST_WORDS,
                batch.vectors.size / _MOST_NUMBERS,
            )

    def fit(self) -> Novelty:
        """The novelty of rows, for which those of the topic `other` count as unknown."""
        if own := self._model.scorer.own_novelty():
            return own
        names, topics = self._model.scorer.topics, np.concatenate(self._topics)
        if OTHER in names:
            topics[topics == names.index(OTHER)] = UNKNOWN
        novelty = Novelty.untrained(self._model.manifest.stats, len(names))
        novelty.fit(Batch.join(self._batches), topics, self._model.vocabulary)
        return novelty
