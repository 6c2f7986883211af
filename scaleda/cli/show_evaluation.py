"""Printing the figures of `scaleda evaluate`."""

from typing import Any

from scaleda.cli import show
from scaleda.cli.console import print_result


def evaluation(figures: dict[str, Any]) -> None:
    """Print the figures for each label, the weakest first, and then overall."""
    levels = {name: figures[name] for name in ("groups", "items") if figures[name]["labelled"]}
    if figures.get("validation"):  # which stands in, since the rows were training rows
        print_result(show.validation(figures["validation"]))
    for name, level in levels.items():
        if level.get("per_topic"):
            _per_label(name, level)
    for name, level in levels.items():
        counts = f"{level['labelled']:,} labelled of {level['count']:,}"
        print_result(f"{name}: {show.figures_line(level)} ({counts})")
        if parents := level.get("parents"):
            print_result(f"{name}, by parent: {show.figures_line(parents)}")
        if passed := level.get("passed"):
            precision = f", with precision {passed['precision']:.4f}" if passed["count"] else ""
            print_result(
                f"{name} that pass: {passed['share']:.1%} ({passed['count']:,}){precision}"
            )
    if "topics" in figures:
        print_result(f"topics: {show.figures_line(figures['topics'])}")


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
