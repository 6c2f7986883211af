"""A random sample of an input of any size, as a model reads it."""

from scaleda.artifact.saved_model import SavedModel
from scaleda.dataset.dataset import Dataset
from scaleda.storage.location import Location
from scaleda.workflows.inputs import InputSpec
from scaleda.workflows.shard import FileTables, shard_sample

SOME_BYTES = 256 << 20


def sample_of(
    model: SavedModel,
    rows: InputSpec | Dataset,
    most: int,
    scratch: Location,
    most_bytes: float = SOME_BYTES,
) -> tuple[Dataset, int]:
    """A dataset from which `most` rows can be drawn, and the number of rows that it stands for."""
    if isinstance(rows, InputSpec):
        if not rows.dataset() and isinstance(tables := rows.tables_for(model, False), FileTables):
            form = model.raw_vector_length, model.manifest.tokeniser
            return shard_sample(tables, scratch, most, *form, most_bytes)
        rows = rows.for_model(model, scratch, 1, labels=False)
    return rows, rows.manifest.rows
