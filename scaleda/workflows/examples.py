"""Rows by which to read, name and split a model's topics, since a saved model holds none.

They come from an input that the user names, or else from the training input.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from scaleda.artifact.row_sample import RowSample
from scaleda.artifact.saved_model import SavedModel
from scaleda.copies.search import without_copies
from scaleda.dataset.dataset import Dataset
from scaleda.dataset.label_files import LabelFiles
from scaleda.dataset.subset import Subset
from scaleda.engine import Engine
from scaleda.errors import ScaledaError
from scaleda.inference.predictor import Predictor, ScoredBatch
from scaleda.inference.sources import SampleSource
from scaleda.recipes.embed import data_source
from scaleda.topics.sampling import RowSampler
from scaleda.topics.typical import TypicalItems
from scaleda.workflows.inputs import InputSpec
from scaleda.workflows.samples import sample_of

log = logging.getLogger(__name__)
Rows = InputSpec | Dataset | None  # None stands for the training input
_TO_SHOW, _TO_SPLIT = 20_000, 100_000  # rows that are scored
_EMBEDDED_SHARE = 0.1  # of as many, if a pretrained network must read them
_SCALE = 4  # of the sample of an input, against the one that a model may keep


def with_typical_items(model: SavedModel, rows: Rows = None) -> SavedModel:
    """The model with typical items from `rows`. Without those, any of its own come first."""
    if rows is None and any(topic.typical for topic in model.topics):
        return model
    typical = TypicalItems(model)
    with _unless_gone(rows, "There are no typical items"):
        for scored in _scored(model, rows, _TO_SHOW):
            typical.add(scored.rows, scored.batch, scored.inference)
    topics = (t.model_copy(update={"typical": typical.of(k)}) for k, t in enumerate(model.topics))
    return replace(model, topics=tuple(topics))


def sample_to_split(model: SavedModel, rows: Rows = None) -> RowSample | None:
    """A sample of each discovered topic's `rows`. Without those, the model's own comes first."""
    if rows is None and model.sample:
        return model.sample
    sampler = RowSampler(model, _SCALE)
    with _unless_gone(rows, "The model holds no rows"):
        for scored in _scored(model, rows, _TO_SPLIT):
            sampler.add(scored.rows, scored.batch, scored.inference)
    return sampler.sample()


@contextmanager
def _unless_gone(rows: Rows, outcome: str) -> Iterator[None]:
    """The training input may have been moved or changed, or lie on someone else's machine."""
    try:
        yield
    except (ScaledaError, OSError) as error:
        if rows is not None:
            raise
        log.info("%s: give some rows with --input. %s", outcome, error)


def _scored(model: SavedModel, rows: Rows, most: int) -> Iterator[ScoredBatch]:
    most = int(most * _EMBEDDED_SHARE) if model.embedders else most
    with Engine().scratch() as scratch:
        dataset, _ = sample_of(
            model, _training_input(model) if rows is None else rows, most, scratch
        )
        some_originals = without_copies(Subset.sample(dataset, most), LabelFiles(), Engine())
        source = data_source(model, some_originals, LabelFiles(), Engine())
        yield from Predictor(model).score(SampleSource(source))


def _training_input(model: SavedModel) -> InputSpec:
    if not (where := model.manifest.input):
        raise ScaledaError("The model does not say where its training rows are.")
    log.info("Reading rows from the training input, %s.", " ".join(where.paths))
    return InputSpec(**dict(where))
