"""Commands in processes of their own, which die or run out of room for real."""

import multiprocessing
import os
import resource
import signal
import sys
from pathlib import Path

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["scaleda.workflows.nightly", "scaleda.workflows.train"])
KILLED = -signal.SIGKILL


def run(arguments, log, *preparations):
    """The exit status and stderr of a command, after each `(function, *arguments)` was called."""
    words = [str(argument) for argument in arguments]
    process = _CONTEXT.Process(target=_main, args=(words, dict(os.environ), log, preparations))
    process.start()
    process.join(300)
    process.kill()
    return process.exitcode, Path(log).read_text()


def _main(arguments, environment, log, preparations):
    import torch

    from scaleda.cli import main

    os.environ.clear()
    os.environ.update(environment)
    torch.set_num_threads(1)
    with open(log, "w", buffering=1) as sys.stderr:
        for function, *values in preparations:
            function(*values)
        main(arguments)


def kill_at(ending, count=1):
    """SIGKILL, just before the `count`-th file whose path has this ending takes its place."""
    from scaleda.storage.location import Location

    move, left = Location.move, iter(range(count - 1))

    def last_move(source, target):
        if target.path.endswith(ending) and next(left, None) is None:
            os.kill(os.getpid(), signal.SIGKILL)
        move(source, target)

    Location.move = last_move


def cap_files(size):
    """The kernel refuses to let a file grow past this, as it does on a full disk."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
