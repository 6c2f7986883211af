"""`scaleda topics merge`, `split` and `drop`: a new model from an old one, with no training."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from scaleda.artifact.row_sample import RowSample
from scaleda.artifact.saved_model import SavedModel
from scaleda.artifact.topic import TopicChange
from scaleda.copies.search import without_copies
from scaleda.dataset.dataset import Dataset
from scaleda.dataset.label_files import LabelFiles
from scaleda.engine import Engine
from scaleda.errors import ScaledaError
from scaleda.inference.predictor import Predictor
from scaleda.inference.sources import SampleSource
from scaleda.recipes.embed import data_source
from scaleda.topics.describe import SAMPLE_ROWS
from scaleda.topics.editing import drop_topics, merge_topics
from scaleda.topics.sampling import RowSampler
from scaleda.topics.splitting import split_topics
from scaleda.workflows.inputs import InputSpec
from scaleda.workflows.models import LoadedModel

Action = Literal["merge", "split", "drop"]
_SCALE = 4  # of the sample of an input, against the one that a model keeps


def edit_topics(
    loaded: LoadedModel, action: Action, ids: Sequence[str], rows: RowSample | None = None
) -> SavedModel:
    """The edited model, whose manifest lists what changed. A split prefers these `rows`."""
    old = loaded.model
    if not ids:
        raise ScaledaError(f"Name the topics to {action}, by ids such as {old.topics[-1].topic}.")
    old.scorer.move_to("cpu")
    if action == "split":
        new = split_topics(old, ids, max(old.manifest.next_topic, _issued(loaded)), rows)
    else:
        new = (merge_topics if action == "merge" else drop_topics)(old, ids)
    before = {topic.topic: topic for topic in old.topics}
    after = {topic.topic: topic for topic in new.topics}
    changes = tuple(
        TopicChange(
            topic=key,
            name=topic.name,
            size_before=before[key].size if key in before else None,
            size=after[key].size if key in after else None,
        )
        for key, topic in (before | after).items()
    )
    facts = {"parent": loaded.name, "changes": changes}
    return replace(new, manifest=new.manifest.model_copy(update=facts))


def sample_input(model: SavedModel, rows: InputSpec) -> RowSample:
    """A sample of each topic's rows in a command's input."""
    with Engine().scratch() as scratch:
        return sample_dataset(model, rows.for_model(model, scratch, 1, labels=False))


def sample_dataset(model: SavedModel, dataset: Dataset) -> RowSample:
    """A sample of each topic's rows in a dataset."""
    sampler = RowSampler(model, _SCALE)
    source = data_source(
        model, without_copies(dataset, LabelFiles(), Engine()), LabelFiles(), Engine()
    )
    for rows, batch, inference, _ in Predictor(model).score(
        SampleSource(source, most_rows=SAMPLE_ROWS)
    ):
        sampler.add(rows, batch, inference)
    if not (sample := sampler.sample()):
        raise ScaledaError("No row of the input is of a discovered topic, so none can be split.")
    return sample


def _issued(loaded: LoadedModel) -> int:
    """The first topic number that no version of a registered model has used."""
    if not loaded.registered:
        return 0
    from scaleda.integrations.mlflow.topic_tags import next_topic

    return next_topic(loaded.registered.name)
