"""Printing the figures of `scaleda evaluate`."""

from typing import Any

from scaleda.cli import show
from scaleda.cli.console import print_result


def evaluation(figures: dict[str, Any]) -> None:
    """Print the figures for each label, the weakest first, and then overall."""
    levels = {name: figures[name] for name in ("groups", "items") if _is_measured(figures[name])}
    if figures.get("validation"):  # which stands in, since the rows were training rows
        print_result(show.validation(figures["validation"]))
    for name, level in levels.items():
        if level.get("per_topic"):
            _per_label(name, level)
    for name, level in levels.items():
        counts = f"{level['labelled']:,} labelled of {level['count']:,}"
        if level["labelled"]:
            print_result(f"{name}: {show.figures_line(level)} ({counts})")
        if parents := level.get("parents"):
            print_result(f"{name}, by parent: {show.figures_line(parents)}")
        if passed := level.get("passed"):
            print_result(f"{name} that pass: {_passed(passed)}")
            if "parent_only" in passed:
                print_result(f"{name} that give only a parent: {_passed(passed['parent_only'])}")
    if "topics" in figures:
        print_result(f"topics: {show.figures_line(figures['topics'])}")


def _is_measured(level: dict[str, Any]) -> bool:
    return bool(level["labelled"] or "parents" in level)


def _passed(passed: dict[str, Any]) -> str:
    precision = f", with precision {passed['precision']:.4f}" if passed["count"] else ""
    return f"{passed['share']:.1%} ({passed['count']:,}){precision}"


def _per_label(name: str, level: dict[str, Any]) -> None:
    header, lines = [f"{name} of", "count", "precision", "recall", "F1"], []
    for label, row in level["per_topic"].items():
        lines.append(
            [label, f"{row['count']:,}", *(f"{row[m]:.3f}" for m in ("precision", "recall", "f1"))]
        )
        if "passed" in level:
            own = level["passed"]["per_topic"].get(label, {"share": 0, "count": 0})
            lines[-1] += [f"{own['share']:.1%}", f"{own['precision']:.3f}" if own["count"] else ""]
    show.table(header + ["answers that pass", "their precision"] * ("passed" in level), lines)
    print_result()
