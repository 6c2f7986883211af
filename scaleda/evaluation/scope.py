"""Choosing the groups to evaluate on, so that a model is not tested on what it has learned."""

from scaleda.artifact.saved_model import SavedModel
from scaleda.dataset.dataset import Dataset
from scaleda.dataset.splits import EVERYTHING, Split


def evaluation_scope(model: SavedModel, dataset: Dataset) -> tuple[str, Split]:
    """The name and the split of the groups to evaluate on.

    On other data that is all of them. On the training data it is the holdout groups, or else the
    validation groups, or else, if the model has seen everything, all of them again.
    """
    trained = model.manifest.trained_on
    if dataset.manifest.content != model.manifest.dataset_content:
        return "all", EVERYTHING
    if trained.high < 1:
        return "holdout", Split(low=trained.high)
    return ("validation", Split(high=trained.low)) if trained.low > 0 else ("training", EVERYTHING)
