"""Training a model on a dataset, in this process or on Ray. Commands and estimators share this."""

import logging
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import scaleda
from scaleda.artifact.manifest import ModelManifest
from scaleda.artifact.saved_model import SavedModel
from scaleda.artifact.weights import Weights
from scaleda.dataset.dataset import Dataset
from scaleda.dataset.label_files import LabelFiles
from scaleda.dataset.splits import EVERYTHING, HOLDOUT, Split
from scaleda.dataset.stats import DatasetStats, compute_stats
from scaleda.dataset.word_counts import find_stop_words
from scaleda.encoders.pretrained.embedder import Embedder
from scaleda.errors import ScaledaError
from scaleda.inputs.cells import is_tags
from scaleda.integrations.resources import Resources
from scaleda.models import AUTO, model_class
from scaleda.models.base import TopicModel
from scaleda.records import fingerprint
from scaleda.storage.location import Location
from scaleda.tasks.detection import resolve_task
from scaleda.topics.describe import describe
from scaleda.topics.health import health_warnings, taxonomy_warnings, validation_warnings
from scaleda.topics.lineage import inherit_topic_ids
from scaleda.training.checkpoint import Checkpoint
from scaleda.training.job import TrainingJob
from scaleda.training.loop import ProgressListener
from scaleda.training.tuning import LEAST_LABELS, Tuner, TuningResult
from scaleda.workflows.auto import allowed_models, competing_models
from scaleda.workflows.candidates import CandidateBuilder
from scaleda.workflows.discovery import Survey
from scaleda.workflows.embed import embed
from scaleda.workflows.finetune import PreparedFineTuning
from scaleda.workflows.parallel import check_shared_storage, run_tuner
from scaleda.workflows.pretrained import fetch_pretrained
from scaleda.workflows.retrain import ParentModel
from scaleda.workflows.settings import Settings, validation_share
from scaleda.workflows.taxonomy import example_rows, needs_examples, with_named_topics

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PreparedFit:
    """A training whose candidates, vocabularies and pretrained networks are all ready."""

    tuner: Tuner
    given: dict[str, Any]
    embedders: dict[str, Embedder]
    parent: ParentModel | None
    finetuning: PreparedFineTuning | None = None

    @property
    def job(self) -> TrainingJob:
        """The job of the first candidate, which is trained if there is no tuning."""
        return self.tuner.candidates[0].job

    @classmethod
    def prepare(
        cls,
        model: str,
        dataset: Dataset,
        files: LabelFiles,
        given: dict[str, Any],
        resources: Resources,
        parent: ParentModel | None = None,
        resumed: TuningResult | None = None,
    ) -> Self:
        """Check the `given` settings against the data, and list the candidates for the others.

        An interrupted run passes what it had chosen as `resumed`, since defaults may change.
        """
        if model == AUTO and (earlier := resumed or (parent and parent.model.manifest)):
            model = earlier.model
        if parent and parent.model.manifest.model == model:
            given = parent.settings | given
        allowed = allowed_models(model, given)
        kind = model_class(allowed[0])
        asked = Settings.parse(kind, given)
        if files.items and not kind.LABELS_ARE_TOPICS:
            raise ScaledaError(f"{allowed[0]} does not learn from --item-labels.")
        split = Split(high=HOLDOUT.low) if asked.training.holdout else EVERYTHING
        stats = compute_stats(dataset, files, split, kind.LABELS_ARE_TOPICS)
        stats = _with_task(stats, kind, asked.model)
        if asked.tuning.metric == "macro_f1" and not stats.classes:
            raise ScaledaError("metric=macro_f1 needs labels that are classes or tags.")
        if parent:
            parent.check(model, dataset, stats)
        embedders, implied = fetch_pretrained(asked, dataset.manifest.columns, parent)
        stats = stats.embedded({kind: each.length for kind, each in embedders.items()})
        # A fine-tuned network knows its training groups, so only the others can judge a model.
        is_tuned = asked.pretrained.finetune or bool(parent and parent.is_finetuned)
        if "validation" not in given:
            implied |= _validation(dataset, stats, is_tuned)
        if "stop_words" not in given:
            implied |= find_stop_words(dataset)
        inherited = parent.topics(stats, given.get("seed_words", ())) if parent else {}
        if asked.pretrained.quantise and not asked.pretrained.finetune:  # before any is embedded
            embedders = {kind: each.quantised() for kind, each in embedders.items()}
        check_shared_storage(resources, reads=dataset.folder)
        builder = CandidateBuilder(dataset, files)
        fixed = inherited | given | implied | (resumed.settings if resumed else {})
        if not resumed:
            survey = Survey(
                builder, stats, partial(embed, dataset, embedders, resources), given | implied
            )
            fixed = survey.complete(kind, fixed)
        choices, folds = _choices(competing_models(allowed, stats, given), stats, fixed, parent)
        candidates = [builder.build(name, stats, each, fixed) for name, each in choices]
        if parent:
            candidates = [replace(each, job=parent.start(each.job)) for each in candidates]
        folds *= not is_tuned or candidates[0].job.settings.validation > 0
        tuner = Tuner(candidates, asked.tuning.model_copy(update={"folds": folds}), is_tuned)
        if not asked.pretrained.finetune:
            return cls(tuner, given, embedders, parent)
        finetuning = PreparedFineTuning.prepare(dataset, files, stats, embedders, given | implied)
        return cls(tuner, given, embedders, parent, finetuning)

    def run(
        self, resources: Resources, listener: ProgressListener, checkpoint: Location | None = None
    ) -> SavedModel:
        """Fine-tune, embed, tune, train, calibrate and describe.

        Ray needs a `checkpoint` that its nodes share.
        """
        embedders = self.embedders
        if self.finetuning:
            own = checkpoint and checkpoint.parent / f"finetune/{checkpoint.name}"
            embedders = self.finetuning.run(resources, listener, own)
        if self.finetuning and self.tuner.candidates[0].settings["quantise"]:
            embedders = {kind: each.quantised() for kind, each in embedders.items()}
        embeddings = embed(self.job.source.dataset, embedders, resources)
        taxonomy, examples = getattr(self.job.model_settings, "taxonomy", ()), None
        if needs_examples(self.job.stats, taxonomy):
            examples = example_rows(taxonomy, self.job.source.dataset.manifest, embedders)
        tuner = replace(self.tuner.with_data(embeddings, examples), checkpoint=checkpoint)
        if len(tuner.candidates) > 1:
            method = "validation" if tuner.on_validation else "cross-validation"
            log.info("Comparing %d candidates by %s.", len(tuner.candidates), method)
        device = "cpu" if resources.on_ray else resources.local_device()
        fit = replace(self, tuner=tuner, embedders=embedders)
        return fit._finish(*run_tuner(tuner, resources, listener), device)

    def _finish(self, result: TuningResult, last: Checkpoint, device: str) -> SavedModel:
        winner = self.tuner.winner(result)
        job, data = winner.job, winner.job.source.dataset.manifest
        network = job.build_model()
        network.move_to(device)
        if job.stats.task and job.settings.validation and not result.validation:
            network.load_state_dict(last.best or last.model)
            result = result.validated(network, job, self.tuner.settings)
        network.load_state_dict(last.model)
        calibration = result.calibration
        if network.items_are_answers and not calibration.items:
            calibration = calibration.model_copy(update={"items": calibration.groups})
        manifest = ModelManifest(
            model=winner.model,
            scaleda=scaleda.__version__,
            settings=winner.settings,
            asked={key: value for key, value in winner.settings.items() if key in self.given},
            columns=data.columns,
            types=data.types,
            stats=job.stats,
            tokeniser=data.tokeniser,
            dataset=data.fingerprint,
            dataset_content=data.content,
            trained_on=job.seen(last.state.refit),
            best_epoch=last.state.best_epoch,
            history=tuple(last.state.history),
            calibration=calibration,
            validation=result.validation,
            trials=result.trials,
            next_topic=_next_number(network.topics[network.named :]),
        )
        weights = Weights.of(manifest, network)
        model = SavedModel(manifest, weights, job.source.featuriser.vocabulary, self.embedders)
        model.scorer.move_to(device)
        model = describe(model, job.source, winner.settings["typical_items"])
        model.scorer.move_to("cpu")
        if parent := self.parent:
            model = inherit_topic_ids(model, parent.model, parent.name, parent.next_topic)
        warnings = health_warnings(model.topics) + taxonomy_warnings(manifest, model.topics)
        for warning in warnings + validation_warnings(manifest):
            log.warning("%s", warning)
        return model


def _with_task(stats: DatasetStats, kind: type[TopicModel], asked: Any) -> DatasetStats:
    """The stats with their task, and with the classes that the `asked` settings add."""
    task, taxonomy = getattr(asked, "task", None), getattr(asked, "taxonomy", ())
    if taxonomy and not (task or is_tags(stats.label_type)):
        task = "multiclass"  # even if the topics have codes such as 1.2
    stats = with_named_topics(stats, taxonomy, getattr(asked, "other", False))
    return resolve_task(stats, task, kind.TASKS, kind.ASKS_ABOUT_LABELS)


def _choices(
    models: list[str], stats: DatasetStats, given: dict[str, Any], parent: ParentModel | None
) -> tuple[list[tuple[str, dict[str, Any]]], int]:
    """Each candidate's model and settings, and the folds that compare or calibrate them, if any."""
    listed = [
        (name, each) for name in models for each in model_class(name).candidates(stats, given)
    ]
    if (
        given.get("metric") == "macro_f1"
        and stats.task == "multiclass"
        and "balance_classes" in model_class(models[0]).Settings.model_fields
    ):
        listed = [
            (name, each | {"balance_classes": on}) for name, each in listed for on in (True, False)
        ]
    distinct = {
        fingerprint(n, {k: each[k] for k in each.keys() - given}): (n, each) for n, each in listed
    }
    choices = list(distinct.values())
    if parent:  # its weights are of use only in the same form
        choices = parent.same_form(choices)
    first = Settings.resolve(model_class(choices[0][0]), stats, choices[0][1] | given)
    can_validate = (
        stats.task
        and stats.groups_with_labels
        and first.tuning.folds > 1
        and given.get("validation") != 0
    )
    if not (can_validate and first.tuning.tune and stats.groups_with_labels >= LEAST_LABELS):
        choices = choices[:1]
    is_needed = len(choices) > 1 or not first.training.validation
    return choices, first.tuning.folds if can_validate and is_needed else 0


def _validation(dataset: Dataset, stats: DatasetStats, is_needed: bool) -> dict[str, float]:
    """The setting `validation`, where its usual default would not do."""
    split = Split(high=validation_share(stats) or 0.2)
    if not any(split.contains(dataset.shard(n).groups["key"]).any() for n in range(len(dataset))):
        return {"validation": 0} if validation_share(stats) else {}  # the rows repeat a few texts
    return (
        {"validation": split.high} if is_needed and stats.groups_with_labels >= LEAST_LABELS else {}
    )


def _next_number(discovered: tuple[str, ...]) -> int:
    return int(discovered[-1].removeprefix("t")) + 1 if discovered else 0
