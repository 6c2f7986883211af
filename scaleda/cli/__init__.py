"""The command line. A command imports PyTorch, pandas or an engine only when it needs them."""

import io
import logging
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from scaleda.cli import commands
from scaleda.cli.console import LogHandler, print_error
from scaleda.errors import ScaledaError
from scaleda.garbage import collect_garbage_seldom
from scaleda.integrations.environment import is_verbose, mlflow_defaults, variables


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit: with status 2 and one plain message after a user's mistake."""
    if arguments is None:
        collect_garbage_seldom()
    logger, notices = logging.getLogger("scaleda"), LogHandler()
    logger.setLevel(logging.INFO)
    logger.addHandler(notices)
    logger.propagate = False
    if isinstance(sys.stdout, io.TextIOWrapper):  # topics hold any script; a terminal may not
        sys.stdout.reconfigure(errors="replace")
    try:
        with variables(mlflow_defaults()), _exit_when_terminated():
            commands.app(arguments, prog_name="scaleda")
    except (ScaledaError, OSError) as error:
        if is_verbose():
            raise
        print_error(str(error))
        sys.exit(2)
    except ModuleNotFoundError as error:  # in the light install
        if is_verbose():
            raise
        print_error(f"This needs the package {error.name}. In the checkout, run: pip install .")
        sys.exit(2)
    finally:
        logger.removeHandler(notices)
        logger.propagate = True


@contextmanager
def _exit_when_terminated() -> Iterator[None]:
    """Kubernetes and schedulers send SIGTERM first. An orderly exit gives up any lease."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
