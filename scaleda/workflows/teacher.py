"""A teacher's answers for every row of a dataset, which its student then reads."""

from functools import partial

import numpy as np
import pyarrow as pa

from scaleda.artifact.saved_model import SavedModel
from scaleda.batching.source import DataSource, ShardReader
from scaleda.dataset.embeddings import Embeddings, EmbeddingsManifest
from scaleda.dataset.validation import TEACHER
from scaleda.errors import ScaledaError
from scaleda.integrations.resources import Resources
from scaleda.models.scorer import Scorer
from scaleda.storage.blocks import BlockIndex, write_blocks
from scaleda.storage.location import Location
from scaleda.workflows.parallel import map_shards


def check_teacher(teacher: SavedModel, name: str) -> None:
    """Refuse a model that no student can stand in for."""
    if not teacher.manifest.columns.text:
        raise ScaledaError(f"A student reads texts, and {name} has no text column.")
    if teacher.manifest.model != "logistic-lda" or teacher.reads_documents:
        raise ScaledaError(
            f"The topics of {name} belong to its words, so a student cannot keep them. "
            "Distill a logistic-lda model that has an embedder."
        )


def teacher_answers(
    teacher: SavedModel, source: DataSource, folder: Location, resources: Resources
) -> Embeddings:
    """The teacher's logits for every row, stored in the same way as embeddings."""
    task = partial(_answer_shard, teacher.scorer, source, folder)
    shards = dict(map_shards(task, len(source.dataset), resources))
    dataset = source.dataset.manifest.fingerprint
    return Embeddings(folder, EmbeddingsManifest(embedder=TEACHER, dataset=dataset, shards=shards))


def _answer_shard(
    scorer: Scorer, source: DataSource, folder: Location, number: int, device: str
) -> tuple[str, BlockIndex]:
    reader = ShardReader(source, number)

    def answer(block: int) -> pa.RecordBatch:
        rows = reader.rows(block)
        batches = reader.batches(rows, np.ones(len(rows), np.int64))
        logits = np.concatenate([scorer.row_outputs(batch) for _, batch in batches])
        return pa.record_batch(
            {"vector": pa.FixedSizeListArray.from_arrays(logits.ravel(), logits.shape[1])}
        )

    scorer.move_to(device)
    name, blocks = reader.shard.info.name, range(len(reader.shard.index.blocks))
    return name, write_blocks(folder / f"{name}.arrow", map(answer, blocks))
