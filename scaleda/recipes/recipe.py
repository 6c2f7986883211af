"""The one recipe by which every model is trained, from a `Plan` to a model that can be saved."""

import logging
from dataclasses import replace
from functools import partial

from scaleda.artifact.saved_model import SavedModel
from scaleda.artifact.seen_rows import SeenRows
from scaleda.artifact.validation import ValidationFigures
from scaleda.encoders.pretrained.embedder import Embedder
from scaleda.engine import Engine
from scaleda.recipes.embed import embed
from scaleda.recipes.finetune import fine_tuned
from scaleda.recipes.plan import Plan
from scaleda.recipes.trained import Trained
from scaleda.storage.location import Location
from scaleda.tasks.metrics import as_agreement
from scaleda.topics.health import health_warnings, taxonomy_warnings, validation_warnings
from scaleda.training.job import Progress
from scaleda.training.loop import ProgressListener
from scaleda.training.tuning import Tuner

log = logging.getLogger(__name__)


def train_model(
    plan: Plan, engine: Engine, listener: ProgressListener, checkpoint: Location | None = None
) -> SavedModel:
    """Run each stage in turn. With a `checkpoint`, a run that was interrupted goes on from it."""
    dataset, targets = plan.tuner.job.source.dataset, plan.targets
    by_model = plan.tuner.job.source.label_files.are_model_labelled
    listener = partial(_report_agreement, listener) if by_model else listener
    with engine.session(), engine.scratch() as scratch:
        embedders = fine_tune(plan, engine, listener, checkpoint)
        tuner = plan.tuner.with_vectors(embed(dataset, embedders, engine))
        tuner = targets.attach(tuner, embedders, engine, scratch)
        trained = tune_and_train(tuner, engine, listener, checkpoint)
        model = trained.assemble(plan.given, embedders)
        model = targets.calibrate(trained, model, engine)
        model = targets.describe(trained, model, engine)
    model.scorer.move_to("cpu")
    model = remember_rows(plan, with_agreement(model) if by_model else model)
    model = plan.parent.pass_on_topics(model) if plan.parent else model
    warn_of_weaknesses(model, 1 - dataset.manifest.rows / dataset.whole.manifest.rows)
    return model


def fine_tune(
    plan: Plan, engine: Engine, listener: ProgressListener, checkpoint: Location | None
) -> dict[str, Embedder]:
    """The plan's embedders, which have first learned from the labels if it asks for that."""
    if not plan.fine_tuning:
        return plan.embedders
    trained = tune_and_train(
        plan.fine_tuning,
        engine,
        lambda progress: listener(progress.model_copy(update={"finetune": True})),
        checkpoint and checkpoint.parent / f"finetune/{checkpoint.name}",
    )
    return fine_tuned(plan.embedders, trained, plan.tuner.candidates[0].settings["quantise"])


def tune_and_train(
    tuner: Tuner, engine: Engine, listener: ProgressListener, checkpoint: Location | None
) -> Trained:
    """Choose a candidate and train it. Both happen in one start of the engine's workers."""
    if len(tuner.candidates) > 1:
        method = "validation" if tuner.on_validation else "cross-validation"
        log.info("Comparing %d candidates by %s.", len(tuner.candidates), method)
    return Trained(tuner, *engine.train(replace(tuner, checkpoint=checkpoint), listener))


def with_agreement(model: SavedModel) -> SavedModel:
    """The model with figures that say agreement, since its labels are a language model's."""
    held, history = model.manifest.validation, tuple(map(as_agreement, model.manifest.history))
    held = held and ValidationFigures(**as_agreement(held.model_dump()))
    return model.with_facts(validation=held, history=history)


def _report_agreement(listener: ProgressListener, progress: Progress) -> None:
    listener(progress.model_copy(update={"metrics": as_agreement(progress.metrics)}))


def remember_rows(plan: Plan, model: SavedModel) -> SavedModel:
    """The model with what it needs to recognise the labelled rows that it has learned from."""
    if not (plan.copies and model.manifest.stats.task):
        return model
    earlier = plan.parent.model.seen if plan.parent else None
    return replace(model, seen=SeenRows.of(plan.copies, model.manifest.trained_on, earlier))


def warn_of_weaknesses(model: SavedModel, copies: float) -> None:
    """Say so if the result is probably useless. `copies` is their share of the rows."""
    warnings = health_warnings(model.topics, copies) + taxonomy_warnings(
        model.manifest, model.topics
    )
    for warning in warnings + validation_warnings(model.manifest):
        log.warning("%s", warning)
