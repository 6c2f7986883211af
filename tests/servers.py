"""Running `scaleda serve` in a process of its own."""

import re
import subprocess
import sys
import threading
from contextlib import contextmanager


@contextmanager
def serving(*arguments, python=sys.executable):
    """The server's address, once it listens."""
    command = [python, "-m", "scaleda", "serve", *map(str, arguments), "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            said = ""
            while not (found := re.search(r"http://127.0.0.1:\d+", said)):
                said += (line := server.stderr.readline())
                assert line, said
            threading.Thread(target=server.stderr.read, daemon=True).start()  # or it may fill up
            yield found[0]
        finally:
            server.terminate()
