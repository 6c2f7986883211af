"""Progress and summaries go to stderr. Only results go to stdout."""

import logging
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich import progress as bars
from rich.console import Console

if TYPE_CHECKING:
    from scaleda.training.job import Progress

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
stderr = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def printable(text: str) -> str:
    """The text with its control characters written out, so that a terminal does not obey them."""
    return _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def print_result(line: object = "") -> None:
    """Print a line of a command's result to stdout."""
    print(printable(str(line)))


def say(message: str) -> None:
    """Print a line of progress or a summary to stderr."""
    stderr.print(printable(message))


def print_error(message: str) -> None:
    """Print the message of a user's mistake to stderr."""
    stderr.print(printable(f"Error: {message}"), style="red")


class LogHandler(logging.Handler):
    """Shows scaleda's log records as plain lines, and its warnings in yellow."""

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            stderr.print(printable(f"Warning: {record.getMessage()}"), style="yellow")
        else:
            say(record.getMessage())


@contextmanager
def training_progress(quiet: bool = False) -> Iterator[Callable[["Progress"], None]]:
    """A bar on a terminal, and anywhere a line for each epoch, or for some if there are many."""
    columns = bars.TextColumn("{task.description}"), bars.BarColumn(), bars.TimeElapsedColumn()
    with bars.Progress(
        *columns, console=stderr, transient=True, disable=not sys.stderr.isatty()
    ) as bar:
        task = bar.add_task("Preparing", total=None)

        def show(progress: "Progress") -> None:
            stage, epoch = "Refit epoch" if progress.refit else "Epoch", int(progress.epochs_done)
            stage = "Fine-tuning epoch" if progress.finetune else stage
            text = f"{stage} {min(epoch + 1, progress.epochs)}/{progress.epochs}"
            bar.update(
                task, description=text, completed=progress.epochs_done, total=progress.epochs
            )
            if progress.metrics and not quiet and epoch % max(1, progress.epochs // 10) == 0:
                shown = {
                    name: v for name, v in progress.metrics.items() if name != "validation_score"
                }
                figures = ", ".join(
                    f"{name.replace('_', ' ')} {v:.4f}" for name, v in shown.items()
                )
                say(f"{stage} {epoch}/{progress.epochs}: {figures}")

        yield show
