"""The first stage of training: from a dataset and the user's settings to candidates to compare."""

import logging
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from scaleda.artifact.migrations import migrate_settings
from scaleda.copies.search import Copies
from scaleda.dataset.dataset import Dataset
from scaleda.dataset.features import fit_codings
from scaleda.dataset.label_files import LabelFiles
from scaleda.dataset.labels import find_respelling
from scaleda.dataset.parents import find_parents, with_parents, without_parent_labels
from scaleda.dataset.splits import EVERYTHING, Split, training_split
from scaleda.dataset.stats import DatasetStats, compute_stats, respelled
from scaleda.dataset.word_counts import find_stop_words
from scaleda.encoders.pretrained.embedder import Embedder
from scaleda.engine import Engine
from scaleda.errors import ScaledaError
from scaleda.inputs.cells import is_tags
from scaleda.models import AUTO, model_spec
from scaleda.models.base import ModelSpec
from scaleda.recipes.candidates import CandidateBuilder
from scaleda.recipes.discovery import DiscoverySettings
from scaleda.recipes.embed import embed
from scaleda.recipes.finetune import plan_fine_tuning
from scaleda.recipes.label_kinds import task_of_ratings
from scaleda.recipes.parent import ParentModel
from scaleda.recipes.pretrained import fetch_pretrained
from scaleda.recipes.settings import AUTO_TOPICS, Settings, validation_share
from scaleda.recipes.targets import Targets
from scaleda.recipes.taxonomy import with_named_topics
from scaleda.records import fingerprint
from scaleda.tasks.detection import resolve_task
from scaleda.training.tuning import LEAST_LABELS, Tuner, TuningResult

log = logging.getLogger(__name__)
TAM_LABELS, _TAM_WORDS = 1000, 3_000_000


@dataclass(frozen=True)
class Plan:
    """A training whose candidates, vocabularies and pretrained networks are all ready."""

    tuner: Tuner
    given: dict[str, Any]  # the settings that the user chose
    targets: Targets = field(default_factory=Targets)
    embedders: dict[str, Embedder] = field(default_factory=dict)
    fine_tuning: Tuner | None = None  # which trains the embedders first
    parent: ParentModel | None = None
    copies: Copies | None = None  # among all the rows, which the jobs see without them


def make_plan(
    model: str,
    dataset: Dataset,
    files: LabelFiles,
    given: dict[str, Any],
    engine: Engine,
    parent: ParentModel | None = None,
    resumed: TuningResult | None = None,
) -> Plan:
    """Check the `given` settings against the data, and list the candidates for the others.

    An interrupted run passes what it had chosen as `resumed`, since defaults may change.
    """
    if model == AUTO and (earlier := resumed or (parent and parent.model.manifest)):
        model = earlier.model
        if resumed and (task := resumed.settings.get("task")):
            given = given | {"task": task}
    if parent and parent.model.manifest.model == model:
        given = parent.settings | given
    is_open = not given.keys() & {"task", "taxonomy", "topics", "other", "seed_words"}
    if model == AUTO and is_open and not dataset.manifest.columns.parent:
        given = given | task_of_ratings(
            compute_stats(dataset, files, EVERYTHING), dataset.manifest.columns.label
        )
    allowed = allowed_models(model, given)
    if (columns := dataset.manifest.columns).feature or columns.for_training:
        allowed = [name for name in allowed if model_spec(name).reads_other_columns]
    if not allowed:
        raise ScaledaError("Only logistic-lda reads --feature, --weight and --parent.")
    spec = model_spec(allowed[0])
    asked = Settings.parse(spec, given)
    if files.items and not spec.labels_are_topics:
        raise ScaledaError(f"{allowed[0]} does not learn from --item-labels.")
    is_current = not resumed or resumed.is_without_copies  # or its checkpoint has the data as it is
    if is_current:
        files = respelled(dataset, files, _named_labels(asked, parent))
    copies = Copies.find(dataset, files, engine)
    if is_current:
        dataset = leave_out(copies)
    stats = _count(dataset, files, spec, asked, parent.parents if parent else {})
    if parent:
        parent.check(model, dataset, stats)
    chosen = given
    if parent and given.get("topics") == AUTO_TOPICS:
        parent, given = parent.growing(dataset), {k: v for k, v in given.items() if k != "topics"}

    embedders, implied = fetch_pretrained(asked, dataset.manifest.columns, parent)
    stats = stats.embedded({kind: each.length for kind, each in embedders.items()})
    # A fine-tuned network knows its training groups, so only the others can judge a model.
    is_tuned = asked.pretrained.finetune or bool(parent and parent.is_finetuned)
    if "validation" not in given:
        implied |= _validation(dataset, stats, is_tuned, copies.has_chosen_labels)
    if "stop_words" not in given:
        implied |= find_stop_words(dataset)
    engine.require_shared(reads=dataset.folder)

    inherited = parent.topics(stats, given.get("seed_words", ())) if parent else {}
    fixed = inherited | given | implied | (migrate_settings(resumed.settings) if resumed else {})
    if not resumed:
        vectors = partial(embed, dataset, embedders, engine)
        fixed = DiscoverySettings(dataset, stats, vectors, given | implied).complete(spec, fixed)
    models, may_validate = _competing_models(allowed, stats, given), given.get("validation") != 0
    choices, folds = _choices(models, stats, fixed, parent, may_validate)
    builder = CandidateBuilder(dataset, files)
    candidates = [builder.build(name, stats, each, fixed) for name, each in choices]
    if parent:
        candidates = [replace(each, job=parent.start(each.job)) for each in candidates]
    folds *= not is_tuned or candidates[0].job.settings.validation > 0
    tuner = Tuner(candidates, asked.tuning.model_copy(update={"folds": folds}), is_tuned)

    plan = Plan(tuner, chosen, embedders=embedders, parent=parent, copies=copies)
    if not asked.pretrained.finetune:
        return plan
    return replace(
        plan, fine_tuning=plan_fine_tuning(dataset, files, stats, embedders, given | implied)
    )


def _named_labels(asked: Settings, parent: ParentModel | None) -> list[str]:
    """The spellings that stay: a taxonomy's, and those of a parent, whose topics keep their ids."""
    named = [entry.topic for entry in getattr(asked.model, "taxonomy", ())]
    named += getattr(asked.model, "seed_words", ())
    stats = parent.model.manifest.stats if parent else None
    counts = dict(zip(stats.classes, stats.class_counts, strict=False)) if stats else {}
    changed = find_respelling(counts, named)
    return [*named, *(label for label in counts if label not in changed)]


def leave_out(copies: Copies) -> Dataset:
    """The dataset to train on, which lacks the copies. The user is told how many there were."""
    if copies.count:
        log.info(
            "%s of the %s rows are copies or near copies of others. Training leaves them out.",
            *(f"{copies.count:,}", f"{len(copies.rows):,}"),
        )
    if copies.has_chosen_labels:
        log.info(
            "Only the labels of the rows that were drawn at random are used to judge the model."
        )
    return copies.without()


def allowed_models(name: str, given: dict[str, Any]) -> list[str]:
    """The models that a name stands for, as far as they have all the `given` settings."""
    if name != AUTO:
        Settings.parse(model_spec(name), given)
        return [name]
    allowed, errors = [], []
    for model in ("logistic-lda", "tam"):
        try:
            allowed += allowed_models(model, given)
        except ScaledaError as error:
            errors.append(error)
    if not allowed:
        raise errors[0]
    return allowed


def _competing_models(allowed: list[str], stats: DatasetStats, given: dict[str, Any]) -> list[str]:
    """Those of the `allowed` models that are worth their training time on this data.

    TAM takes about twenty times as long as logistic LDA. It can be ahead only for tags and numbers,
    on texts that are long and many enough for its GRU, and it alone finds topics beside them.
    """
    if len(allowed) == 1:
        return allowed
    if stats.task not in ("multilabel", "regression") or stats.vector_length:
        return allowed[:1]
    if "topics" in given:
        return allowed[1:]
    is_affordable = stats.resized(1, 0).words <= _TAM_WORDS
    is_promising = stats.has_long_texts and stats.labelled_groups >= TAM_LABELS
    return allowed if is_promising and is_affordable else allowed[:1]


def _count(
    dataset: Dataset, files: LabelFiles, spec: ModelSpec, asked: Settings, parents: dict[str, str]
) -> DatasetStats:
    """The stats with their task, the classes that the `asked` settings add, and their `parents`."""
    split, model = training_split(asked.training.holdout), asked.model
    stats = compute_stats(dataset, files, split, spec.labels_are_topics)
    stats = stats.model_copy(update={"features": fit_codings(dataset)})
    task, taxonomy = getattr(model, "task", None), getattr(model, "taxonomy", ())
    parents = parents | find_parents(dataset, files)
    parents |= {entry.topic: entry.parent for entry in taxonomy if entry.parent}
    stats = without_parent_labels(stats, parents, [entry.topic for entry in taxonomy])
    if (taxonomy or parents) and not (task or is_tags(stats.label_type)):
        task = "multiclass"  # even if the topics have codes such as 1.2
    stats = with_named_topics(stats, taxonomy, getattr(model, "other", False))
    stats = resolve_task(stats, task, spec.tasks, spec.asks_about_labels)
    if asked.tuning.metric == "macro_f1" and not stats.classes:
        raise ScaledaError("metric=macro_f1 needs labels that are classes or tags.")
    if dataset.manifest.columns.parent and stats.task != "multiclass":
        raise ScaledaError("--parent needs labels that are classes.")
    return with_parents(stats, parents)


def _choices(
    models: list[str],
    stats: DatasetStats,
    given: dict[str, Any],
    parent: ParentModel | None,
    may_validate: bool,
) -> tuple[list[tuple[str, dict[str, Any]]], int]:
    """Each candidate's model and settings, and the folds that compare or calibrate them, if any."""
    listed = [(name, each) for name in models for each in model_spec(name).candidates(stats, given)]
    if (
        given.get("metric") == "macro_f1"
        and stats.task == "multiclass"
        and "balance_classes" in model_spec(models[0]).Settings.model_fields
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
    first = Settings.resolve(model_spec(choices[0][0]), stats, choices[0][1] | given)
    can_validate = (
        stats.task and stats.groups_with_labels and first.tuning.folds > 1 and may_validate
    )
    if not (can_validate and first.tuning.tune and stats.groups_with_labels >= LEAST_LABELS):
        choices = choices[:1]
    is_needed = len(choices) > 1 or not first.training.validation
    return choices, first.tuning.folds if can_validate and is_needed else 0


def _validation(
    dataset: Dataset, stats: DatasetStats, is_needed: bool, has_chosen_labels: bool
) -> dict[str, float]:
    """The setting `validation`, where its usual default would not do."""
    if has_chosen_labels and not is_needed:  # the folds hold out all the random ones in turn
        return {"validation": 0}
    split = Split(high=validation_share(stats) or 0.2)
    if not any(split.contains(dataset.shard(n).groups["key"]).any() for n in range(len(dataset))):
        return {"validation": 0} if validation_share(stats) else {}
    return (
        {"validation": split.high} if is_needed and stats.groups_with_labels >= LEAST_LABELS else {}
    )
