"""`scaleda emerging`: the subjects that are new in an input's recent rows, or that have surged."""

import logging
import math
from datetime import date, timedelta

from scaleda.artifact.saved_model import SavedModel
from scaleda.dataset.dataset import Dataset
from scaleda.emerging.subjects import MOST_ROWS, TextSample
from scaleda.errors import NoRowsError, ScaledaError
from scaleda.inference.subject import Subject
from scaleda.storage import home
from scaleda.workflows.inputs import InputSpec
from scaleda.workflows.samples import SOME_BYTES, sample_of

log = logging.getLogger(__name__)


def emerging(
    model: SavedModel, rows: InputSpec | Dataset, since: tuple[str, date] | None = None
) -> list[Subject]:
    """The subjects, the most important first.

    `since` is a column of dates and the first recent one. The rows before it are then compared
    with, in place of the model's training data.
    """
    if not model.manifest.columns.text:
        raise ScaledaError("New subjects are found by their words, and this model reads no text.")
    if not since or isinstance(rows, Dataset):
        return _sample(model, rows).subjects(model)
    column, first = since
    recent = _sample(model, rows.dated(model, column, first, date.max))
    try:
        earlier = _sample(model, rows.dated(model, column, date.min, first - timedelta(1)))
    except NoRowsError:
        log.info("No row is from before %s, so the model's training data is compared with.", first)
        earlier = None
    return recent.subjects(model, earlier)


def emerging_if_any(
    model: SavedModel, rows: InputSpec | Dataset, total: int | None = None
) -> list[Subject] | None:
    """As `emerging`, for a summary of a `total` of rows. A large input is read only in part.

    It is None if the model knows no words.
    """
    if not model.vocabulary:
        return None
    return _sample(model, rows, SOME_BYTES, total).subjects(model)


def _sample(
    model: SavedModel,
    rows: InputSpec | Dataset,
    most_bytes: float = math.inf,
    total: int | None = None,
) -> TextSample:
    with home.scratch() as scratch:
        dataset, read = sample_of(model, rows, MOST_ROWS, scratch, most_bytes)
        return TextSample.of(model, dataset, total or read)
