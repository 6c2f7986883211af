"""`scaleda demo`, which starts Spark, Ray and MLflow itself."""

import os
import re
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from scaleda.integrations.spark.session import has_java

pytestmark = [
    pytest.mark.engines,
    pytest.mark.ray,
    pytest.mark.skipif(not has_java() or os.cpu_count() < 2, reason="needs Java and 2 cores"),
]


def look(process, addresses, programs):
    """Note where the process and its children listen, and the home folder of what they run."""
    with suppress(psutil.Error):
        for each in [process, *process.children(recursive=True)]:
            sockets = (c for c in each.net_connections() if c.status == psutil.CONN_LISTEN)
            addresses.update(c.laddr.ip.removeprefix("::ffff:") for c in sockets)
            home = Path(each.environ().get("HOME", "/"))
            programs |= dict.fromkeys(map(os.path.basename, each.cmdline()), home)
            programs |= (
                {"described": home}
                if (home / "ray_bootstrap_config.yaml").exists()
                and "dashboard.py" in " ".join(each.cmdline())
                else {}
            )


def test_the_demo_runs_every_engine_on_loopback_only_and_says_little(tmp_path):
    addresses, programs = set(), {}
    with (tmp_path / "log").open("w") as log:
        process = psutil.Popen([sys.executable, "-m", "scaleda", "demo"], stdout=log, stderr=log)
        deadline = time.monotonic() + 400
        while process.poll() is None and time.monotonic() < deadline:
            look(process, addresses, programs)
            time.sleep(2)
        if process.poll() is None:
            process.kill()
    said = (tmp_path / "log").read_text()
    assert process.wait() == 0, said

    assert addresses == {"127.0.0.1"}
    assert programs.keys() >= {"java", "raylet"}
    # Ray's API server has its own home, with the file that keeps it from the clouds' addresses.
    assert programs["described"] == programs["dashboard.py"] != Path.home()
    assert int(re.search(r"It got (\d+)% of", said)[1]) > 70
    lines = [line for line in said.splitlines() if line]
    assert len(lines) <= 15, said
    assert lines[-5].startswith("What to try next")
