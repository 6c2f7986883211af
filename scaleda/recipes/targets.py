"""What a model learns from: the data's labels, a taxonomy's texts, spread labels or a teacher.

Each way changes the jobs of a tuner, so that tuning and training need not know of it. A teacher's
are in `student.py`.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from scaleda.arrays.dense import UNKNOWN
from scaleda.artifact.saved_model import SavedModel
from scaleda.batching.batch import Batch
from scaleda.dataset.dataset import DatasetManifest
from scaleda.dataset.stats import DatasetStats
from scaleda.dataset.validation import EMBEDDING, RowValidator
from scaleda.encoders.pretrained.embedder import Embedder
from scaleda.engine import Engine
from scaleda.inputs.columns import Columns
from scaleda.models.logistic_lda.group_layer import GroupLayer
from scaleda.models.logistic_lda.settings import NamedTopic
from scaleda.models.scorer import Scorer
from scaleda.models.spreading.batches import Spreading, most_points, spreads_to_items
from scaleda.models.spreading.seeds import MOST_LABELS
from scaleda.readers.in_memory import as_chunk
from scaleda.recipes.taxonomy import example_texts, used_acronyms
from scaleda.recipes.trained import Trained
from scaleda.storage.location import Location
from scaleda.topics.describe import describe
from scaleda.training.baselines import validate
from scaleda.training.group_layer import LayerFit, can_have_layer, default_layer
from scaleda.training.job import TrainingJob
from scaleda.training.tuning import Tuner


class Targets:
    """The data's labels, and those that the settings add from a taxonomy or by spreading."""

    def attach(
        self, tuner: Tuner, embedders: dict[str, Embedder], engine: Engine, scratch: Location
    ) -> Tuner:
        """The tuner with jobs that learn from these targets, whose files may lie in `scratch`."""
        job, examples = tuner.job, None
        if _needs_examples(job.stats, taxonomy := getattr(job.model_settings, "taxonomy", ())):
            examples = _example_rows(taxonomy, job.source.dataset.manifest, embedders)
        acronyms = used_acronyms(taxonomy, job.source.dataset)

        def with_more_labels(job: TrainingJob) -> TrainingJob:
            if spreading := Spreading.of(job.model_settings, job.stats):
                spreading = replace(spreading, acronyms=acronyms)
                return replace(job, add_labels=partial(_spread, spreading, examples))
            return job if examples is None else replace(job, add_labels=partial(_join, examples))

        return tuner.with_jobs(with_more_labels)

    def calibrate(self, trained: Trained, model: SavedModel, engine: Engine) -> SavedModel:
        """The model with its figures and its confidence, from labels that it did not learn from."""
        job, result = trained.job, trained.result
        calibration, figures, layer = result.calibration, result.validation, result.layer
        if job.stats.task and job.settings.validation and not figures:
            network = trained.network(before_refit=True)
            network.move_to(engine.device)
            calibration, figures, layer = validate(network, job, trained.metric == "macro_f1")
        if not figures:
            layer = _layer_without_validation(model.weights.scorer, job)
        has_items = model.scorer.LABELS_ARE_TOPICS and not job.stats.rows_are_groups
        if has_items and job.stats.labelled_groups and not calibration.items:
            calibration = calibration.model_copy(update={"hides_items": True})
        return model.with_facts(calibration=calibration, validation=figures, group_layer=layer)

    def describe(self, trained: Trained, model: SavedModel, engine: Engine) -> SavedModel:
        """The model with its topics' names, words and examples."""
        model.scorer.move_to(engine.device)
        return describe(model, trained.job.source)


def _layer_without_validation(network: Scorer, job: TrainingJob) -> GroupLayer | None:
    """The training rows can still tell how long a topic lasts, if their labels are not read."""
    if not (job.stats.has_order and can_have_layer(network)):
        return default_layer(network)
    sample = job.sample(job.training(refit=True))
    unknown = {
        name: np.full_like(getattr(sample, name), UNKNOWN) for name in ("labels", "item_labels")
    }
    fits = LayerFit.choices(network, sample := replace(sample, **unknown))
    return next((GroupLayer.mean([fit(sample)]) for fit in fits if fit), None)


def _join(examples: pa.Table, job: TrainingJob, sample: Batch) -> Batch:
    is_used = sample.has_labels | bool(job.uses_unlabelled and job.stats.groups_with_labels)
    return Batch.join([_as_batch(examples, job), sample.take(np.flatnonzero(is_used))])


def _spread(
    spreading: Spreading, examples: pa.Table | None, job: TrainingJob, sample: Batch
) -> Batch:
    vocabulary, sample = (
        job.source.featuriser.vocabulary,
        _affordable(job, sample, spreading.topics),
    )
    return spreading(_as_batch(examples, job), sample, vocabulary, job.settings.seed)


def _affordable(job: TrainingJob, sample: Batch, topics: int) -> Batch:
    """Every label of a sample, and as many of its other groups as spreading can take."""
    order, most = np.argsort(sample.group_keys, kind="stable"), most_points(topics)
    if not spreads_to_items(job.stats):
        is_free = sample.labels[order] == UNKNOWN
        return sample.take(order[~is_free | (is_free.cumsum() <= most)])
    count = 1 + np.diff(sample.offsets)[order].cumsum().searchsorted(most)
    return Batch.join([sample.take(order[:count]), sample.take(order[count:]).labelled_items()])


def _as_batch(examples: pa.Table | None, job: TrainingJob) -> Batch:
    if examples is None:
        return job.source.featuriser.collate([], np.zeros(0, int))
    batch = job.source.featuriser.whole(examples, np.arange(len(examples) + 1))
    return replace(batch, item_labels=batch.labels) if spreads_to_items(job.stats) else batch


def _needs_examples(stats: DatasetStats, taxonomy: Sequence[NamedTopic]) -> bool:
    """Whether the taxonomy's texts can add anything to the labels."""
    counts = dict(zip(stats.classes, stats.class_counts, strict=True))
    is_scarce = max(stats.labelled_groups, stats.labelled_items) <= MOST_LABELS
    return any(
        example_texts(entry) and (is_scarce or not counts[entry.topic]) for entry in taxonomy
    )


def _example_rows(
    taxonomy: Sequence[NamedTopic], data: DatasetManifest, embedders: dict[str, Embedder]
) -> pa.Table:
    """A stored row, labelled with its topic, for each name, description and keyword."""
    texts = data.columns.text
    found = [
        (e.topic, text, column) for e in taxonomy for text in example_texts(e) for column in texts
    ]
    topics, contents, places = map(np.array, zip(*found, strict=True))
    table = {name: pa.nulls(len(found)) for name in data.columns.content}
    table |= {name: pa.array(contents, mask=places != name) for name in texts}
    columns = Columns(**{kind: getattr(data.columns, kind) for kind in data.columns.inputs})
    rows, _ = RowValidator(columns, data.vector_length)(as_chunk(table, columns))
    rows = rows.set_column(rows.column_names.index("label"), "label", pa.array(topics))
    for kind, embedder in embedders.items():
        rows = rows.append_column(EMBEDDING + kind, embedder.embed(rows, "cpu"))
    return rows
