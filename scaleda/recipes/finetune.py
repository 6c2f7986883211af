"""Fine-tuning the embedders, which comes before the training of the model that will use them.

The networks learn under a linear layer alone. Beside n-grams, which soon know the training rows by
heart, they would be left with no mistakes to learn from.
"""

from functools import partial
from typing import Any

from scaleda.batching.featuriser import Featuriser
from scaleda.batching.source import DataSource
from scaleda.dataset.dataset import Dataset
from scaleda.dataset.label_files import LabelFiles
from scaleda.dataset.stats import DatasetStats
from scaleda.encoders.pretrained.embedder import Embedder
from scaleda.errors import ScaledaError
from scaleda.models.finetuning import FineTuning
from scaleda.models.logistic_lda import model as logistic_lda
from scaleda.recipes.settings import Settings
from scaleda.recipes.trained import Trained
from scaleda.tasks import build_task
from scaleda.training.job import TrainingJob
from scaleda.training.tuning import Tuner

_SHARED = """
    alpha balance_classes checkpoint_seconds group_pull holdout item_loss iterations label_weight
    seed task validation
""".split()  # the user's settings that hold for fine-tuning too
_FIXED = {
    "word_dimensions": 0,
    "hidden": (),
    "dropout": 0.1,
    "unlabelled_weight": 0.0,
    "learning_rate": 0.002,
    "weight_decay": 0.01,
    "max_gradient_norm": 1.0,
    "refit": False,
    "folds": 0,
}
_GROUPS_PER_STEP, _LEAST_ROWS, _MOST_ROWS = 4, 32, 2048
_MOST_EPOCHS = 3


def plan_fine_tuning(
    dataset: Dataset,
    files: LabelFiles,
    stats: DatasetStats,
    embedders: dict[str, Embedder],
    given: dict[str, Any],
) -> Tuner:
    """The training of the `embedders` on the labels. A few `given` settings hold for it too."""
    if not stats.groups_with_labels or (stats.task == "multiclass" and len(stats.classes) < 2):
        raise ScaledaError("finetune=true needs labels to learn from, of two classes or more.")
    asked, known = Settings.parse(logistic_lda.SPEC, given).pretrained, stats.resized(1, 0)
    rows = asked.finetune_items or _step_rows(stats)
    examples = min(each.examples for each in embedders.values())
    epochs = min(_MOST_EPOCHS, max(1, round(examples / known.rows)))
    own = {
        "batch_items": rows,
        "epochs": asked.finetune_epochs or min(epochs, given.get("epochs", epochs)),
        "pooling": stats.rows_are_groups and not stats.labelled_items,
    }
    shared = {key: given[key] for key in _SHARED if key in given}
    settings = Settings.resolve(
        logistic_lda.SPEC, stats, {"item_loss": 1.0} | shared | _FIXED | own
    )
    featuriser = Featuriser(None, stats, build_task(stats), len(stats.classes), tuple(embedders))
    wrap = partial(FineTuning, embedders=embedders, learning_rate=asked.finetune_learning_rate)
    source = DataSource(dataset, featuriser, files)
    job = TrainingJob(source, logistic_lda.SPEC, settings.model, settings.training, wrap=wrap)
    return Tuner.of_one("logistic-lda", {}, job)


def fine_tuned(
    embedders: dict[str, Embedder], trained: Trained, quantise: bool
) -> dict[str, Embedder]:
    """The embedders with the weights that fine-tuning left them."""
    networks = FineTuning(trained.job.build_model(), embedders, None)
    networks.load_state_dict(trained.last.model)
    tuned = {kind: each.with_weights(networks.pretrained[kind]) for kind, each in embedders.items()}
    return {kind: each.quantised() if quantise else each for kind, each in tuned.items()}


def _step_rows(stats: DatasetStats) -> int:
    return min(_MOST_ROWS, max(_LEAST_ROWS, _GROUPS_PER_STEP * stats.rows // stats.groups))
