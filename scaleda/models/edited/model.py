"""A trained model together with the edits of its topics, which apply in order to its answers."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from scaleda.arrays.dense import Array
from scaleda.batching.batch import Batch
from scaleda.models.edited.edits import Drop, Edit, Routes
from scaleda.models.scorer import AttentionWeights, Inference, Pieces, Scorer
from scaleda.ops.cpu import CPU


class EditedModel(Scorer):
    """Answers as `trained` does, and then passes on the probability of the topics that are gone."""

    def __init__(self, trained: Scorer, edits: tuple[Edit, ...], ids: Iterable[str]) -> None:
        """`ids` are those of the topics after the last edit."""
        settings = trained.settings.model_copy(update={"topics": edits[-1].after})
        super().__init__(settings, trained.stats)
        self.trained, self.edits = trained, edits
        self.topics, self.named = tuple(ids), trained.named
        self.LABELS_ARE_TOPICS, self.ops = trained.LABELS_ARE_TOPICS, trained.ops
        self.USES_GROUP_MEMORY = trained.USES_GROUP_MEMORY
        self._origins = [edit.origins for edit in edits]
        # A document can stand in for its many words, unless each must find another topic.
        has_drop = any(isinstance(edit, Drop) for edit in edits)
        self._needs_items = has_drop or not trained.stats.words_are_items

    def infer(self, batch: Batch, items: bool) -> Inference:
        first, *batches = self._batches(batch)
        if items or self._needs_items:
            inference = self.trained.infer(first, True)
        else:
            inference = self.trained.infer(first, False)
            inference = replace(inference, items=inference.shares, words=None)
        inference = self._edit(batches, inference)
        return inference if items else replace(inference, items=None, words=None)

    def infer_streaming(self, pieces: Pieces) -> Callable[[Batch], Inference]:
        infer = self.trained.infer_streaming(lambda: (self._batches(p)[0] for p in pieces()))

        def answer(flows: list[Array], piece: Batch) -> Inference:
            """The answers after as many edits as have their whole group's routes in `flows`."""
            first, *batches = self._batches(piece)
            inference = infer(first)
            for edit, batch, flow in zip(self.edits, batches, flows, strict=False):
                items = edit.routes(batch, inference).items
                inference = edit.apply(batch, inference, Routes(items, flow))
            return inference

        flows: list[Array] = []
        for edit in self.edits:
            routes = (edit.routes(piece, answer(flows, piece)) for piece in pieces())
            flows.append(np.sum([each.groups for each in routes], 0))
        return partial(answer, flows)

    def attend(self, batch: Batch) -> AttentionWeights:
        return self._in_edited_topics(self.trained.attend(batch))

    def attend_rows(self, batch: Batch, shares: Array) -> AttentionWeights | None:
        for origins in reversed(self._origins):
            shares = shares @ origins
        attention = self.trained.attend_rows(batch, shares)
        return attention and self._in_edited_topics(attention)

    def _in_edited_topics(self, attention: AttentionWeights) -> AttentionWeights:
        by_topic = attention.by_topic
        for origins in self._origins:
            by_topic = by_topic @ origins.T
        return replace(attention, by_topic=by_topic)

    def row_outputs(self, batch: Batch) -> Array:
        rows = CPU.softmax(self.trained.row_outputs(batch))
        alone = Inference(np.zeros((len(batch), rows.shape[1]), np.float32), None, rows)
        items = self._edit([batch] * len(self.edits), alone).items
        assert items is not None
        return np.asarray(np.log(items.clip(1e-30)))

    def word_likelihoods(self, batch: Batch) -> dict[str, Array]:
        return self.trained.word_likelihoods(batch)

    def _edit(self, batches: list[Batch], inference: Inference) -> Inference:
        for edit, batch in zip(self.edits, batches, strict=True):
            inference = edit.apply(batch, inference, edit.routes(batch, inference))
        return inference

    def _batches(self, batch: Batch) -> list[Batch]:
        """The batch with its memory in the trained topics, and then in those after each edit."""
        batches = [batch]
        for origins in reversed(self._origins):
            memory = batches[0].memory
            batches.insert(0, batch if memory is None else replace(batch, memory=memory @ origins))
        return batches
