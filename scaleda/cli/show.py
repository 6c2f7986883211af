"""Printing each command's result for people to read."""

import json
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.table import Table

from scaleda.artifact.manifest import ModelManifest
from scaleda.artifact.validation import Imitation
from scaleda.cli.console import print_result, printable, say
from scaleda.dataset.dataset import Dataset
from scaleda.dataset.label_files import LabelFiles
from scaleda.dataset.splits import EVERYTHING
from scaleda.dataset.stats import compute_stats, respelled
from scaleda.errors import examples
from scaleda.evaluation.counts import TITLES
from scaleda.inference.manifest import ScoresManifest
from scaleda.storage.location import Location
from scaleda.topics.health import embedder_advice

if TYPE_CHECKING:
    from scaleda.workflows.train import TrainResult

_TASKS = {
    None: "discovering topics",
    "multiclass": "labels that are classes",
    "multilabel": "labels that are tags",
    "regression": "labels that are numbers",
}


def as_json(value: Any) -> None:
    """Print a value as JSON, with non-ASCII characters escaped only if the terminal needs that."""
    print_result(
        json.dumps(
            value, indent=2, ensure_ascii="utf" not in (sys.stdout.encoding or "utf").lower()
        )
    )


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print rows of text in aligned columns."""
    grid = Table(box=None, pad_edge=False)
    for title in header:
        grid.add_column(title, overflow="fold")
    for row in rows:
        grid.add_row(*map(printable, row))
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 160
    console.print(grid)


def dataset(sharded: "Dataset") -> None:
    """Summarise what `scaleda shard` understood, and print the dataset's path."""

    manifest, stats = (
        sharded.manifest,
        compute_stats(sharded, respelled(sharded, LabelFiles()), EVERYTHING),
    )
    largest = max(shard.largest_group for shard in manifest.shards)
    each = f"{stats.words / stats.rows:,.1f} words" if manifest.columns.text else None
    each = f"{stats.vector_length:,} numbers" if stats.vector_length and not each else each
    labelled = {"groups": stats.labelled_groups, "items": stats.labelled_items}
    labels = " and ".join(f"{count:,} {level}" for level, count in labelled.items() if count)
    nouns = " with ".join(kind.noun for kind in manifest.columns.kinds.values())
    noun = "documents" if stats.words_are_items else nouns
    facts = {
        "Rows": f"{stats.rows:,} {noun}" + (f" of {each} on average" if each else ""),
        "Groups": f"{stats.groups:,}, of {stats.rows / stats.groups:,.1f} rows on average "
        f"and {largest:,} at most",
        "Labels": f"{len(stats.classes):,} different ones on {labels}: {examples(stats.classes, 5)}"
        if labels
        else "none",
        "Rejected": f"{manifest.rejected:,} rows"
        + (f", listed in {sharded.folder / 'rejected'}" if manifest.rejected else ""),
        "Shards": f"{len(sharded):,}",
    }
    for name, fact in facts.items():
        say(f"{name + ':':<10}{fact}")
    print_result(sharded.folder)


def trained(result: "TrainResult", is_auto: bool) -> None:
    """Summarise a training, and print the model's folder and registered version."""

    if result.is_repeat and (earlier := result.version):
        say(
            f"This is already registered as version {earlier.number} of {earlier.name}. "
            "No alias was moved. To train it again, give --overwrite."
        )
        for place in filter(None, (result.folder, earlier.uri)):
            print_result(place)
        return
    manifest = result.model.manifest
    if is_auto:
        say(f"Chose the model {manifest.model}, for {_TASKS[manifest.stats.task]}.")
    if manifest.settings.get("spread") and manifest.stats.groups_with_labels:
        say("The labels were spread to the unlabelled rows that resemble them.")
    if manifest.trials:
        words = (
            f"{key}={json.dumps(v, separators=(',', ':'))}" for key, v in manifest.tuned.items()
        )
        chosen = " ".join([*words, "tune=false"])
        say(f"Tuning compared {len(manifest.trials)} candidates. To fix its choice, set: {chosen}")
    say(f"Trained {len(result.model.topics)} topics in {manifest.best_epoch} epochs.")
    if manifest.changes:
        topic_changes(manifest)
    if manifest.stats.task and not manifest.stats.groups_with_labels:
        say("With no labels, its accuracy is unknown. To choose rows to label: scaleda label next")
    elif levels := result.model.uncalibrated:
        state = (
            "left blank"
            if manifest.calibration.hides_items and levels == ("items",)
            else "not calibrated"
        )
        way_out = " Label some at random, and run `scaleda calibrate`." * bool(manifest.stats.task)
        say(f"The confidence of {' and '.join(levels)} is {state}: too few have labels.{way_out}")
    if manifest.validation:
        say(validation(manifest.validation.model_dump()))
    if manifest.imitation:
        _imitation(manifest.imitation, manifest.stats.task == "regression")
    elif advice := embedder_advice(manifest):
        say(advice)
    if result.folder:
        print_result(result.folder)
    if version := result.version:
        say(f"Registered version {version.number} of {version.name} as @{version.alias}.")
        print_result(version.uri)


def validation(held: dict[str, Any]) -> str:
    """A model's figures on what training held out, with a line for each baseline."""
    is_sample, is_number = held["linear_share"] < 0.8, "r2" in held["model"]
    linear = "linear baseline" + f", from {held['linear_share']:.0%} of the labels" * is_sample
    rows = {
        "this model": held["model"],
        linear: held["linear"],
        "always the mean" if is_number else "commonest label": held["constant"],
    }
    width = max(map(len, rows))
    lines = (f"  {name:<{width}}  {figures_line(row)}" for name, row in rows.items() if row)
    heading = f"By {held['method']} on {held['count']:,} {held['level']}:"
    if "agreement" in held["model"]:
        return "\n".join([heading[:-1] + ", against labels that a language model gave:", *lines])
    return "\n".join([heading, *lines, *map(_group_gain, filter(None, [held.get("group_gain")]))])


def _group_gain(gain: dict[str, Any]) -> str:
    heard = "with their groups" + ", in order" * gain["uses_order"]
    if gain["level"] == "items":
        return (
            f"Items are right on {gain['alone']:.1%} alone, and on {gain['in_groups']:.1%} {heard}."
        )
    return (
        f"An item alone gives its group's label in {gain['alone']:.1%} of cases, and the whole "
        f"group in {gain['in_groups']:.1%}."
    )


def _imitation(found: "Imitation", is_number: bool) -> None:
    agreement = {level: f"{share:.1%} of {level}" for level, share in found.agreement.items()}
    where = f"On {found.groups:,} {'held-out' if found.is_held_out else 'training'} groups"
    if is_number:
        say(f"{where}, it matches its teacher with an R² of {found.agreement['groups']:.3f}.")
    else:
        say(f"{where}, it agrees with its teacher on {' and '.join(agreement.values())}.")
    say(f"It scores rows {found.speed_up:,.0f} times as fast as {found.teacher} on this CPU.")


def topic_changes(manifest: "ModelManifest") -> None:
    """Summarise what a retraining or an edit did to the topics."""
    outcomes = Counter(change.outcome for change in manifest.changes)
    counts = ", ".join(f"{outcomes[outcome]} {outcome}" for outcome in ("kept", "new", "retired"))
    say(f"Topics since {manifest.parent}: {counts}.")
    for change in manifest.notable_changes:
        sizes = " to ".join(f"{size or 0:.1%}" for size in (change.size_before, change.size))
        name = f" ({change.name})" if change.name != change.topic else ""
        say(f"  {change.outcome}: {change.topic}{name}, {sizes}")


def scores(manifest: "ScoresManifest", folder: "Location") -> None:
    """Summarise a folder of scores, and print its path."""
    score_counts(manifest)
    print_result(folder)


def score_counts(manifest: "ScoresManifest", prefix: str = "") -> None:
    """Say how many rows were scored, and how many of them were marked."""
    say(
        f"{prefix}Scored {manifest.rows:,} rows in {manifest.groups:,} groups with "
        f"{manifest.model}: "
        f"{manifest.no_evidence:,} had no evidence, {manifest.rejected:,} more were rejected."
    )
    if manifest.low_confidence:
        say(f"{manifest.low_confidence:,} rows are marked low_confidence.")
    if manifest.parent_only:
        say(f"{manifest.parent_only:,} rows are marked parent_only: just their parent is sure.")
    if manifest.remembered:
        say(f"{manifest.remembered:,} groups were remembered from earlier nights.")
    if manifest.cut:
        say(f"{manifest.cut:,} groups were longer than the model's max_words, and were cut.")


def figures_line(level: dict[str, Any]) -> str:
    """The known metrics among these figures, with their titles."""

    known = {title: level[key] for key, title in TITLES.items() if level.get(key) is not None}
    return ", ".join(
        f"{title} {value:.{4 if value < 100 else 1}f}" for title, value in known.items()
    )
