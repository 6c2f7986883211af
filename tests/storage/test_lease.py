import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import pytest

from scaleda.errors import ScaledaError
from scaleda.storage.lease import Lease
from scaleda.storage.location import Location


def test_a_lease_on_another_machine_holds_until_it_expires(tmp_path):
    def claim(seconds):
        content = {"host": "elsewhere", "pid": 1, "expires": time.time() + seconds}
        Location.of(tmp_path / "_lease/other.json").write(json.dumps(content).encode())

    claim(1000)
    with pytest.raises(ScaledaError, match="process 1 on elsewhere"):
        Lease(Location.of(tmp_path), 60).__enter__()
    claim(-1)
    with Lease(Location.of(tmp_path), 60) as lease:
        lease.check()
    assert not list(tmp_path.iterdir())


def test_of_many_claimants_at_once_no_two_hold_it_together(tmp_path):
    inside, seen = [], []

    def work(number):
        try:
            with Lease(Location.of(tmp_path), 60):
                inside.append(number)
                time.sleep(0.02)
                seen.append(len(inside))
                inside.remove(number)
        except ScaledaError:
            pass

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(6)))
    assert set(seen) == {1}


def test_a_held_lease_is_renewed(tmp_path):
    with Lease(Location.of(tmp_path), 4):
        (file,) = (tmp_path / "_lease").iterdir()
        first, deadline = file.read_text(), time.time() + 30
        while file.read_text() == first and time.time() < deadline:
            time.sleep(0.05)
        assert json.loads(file.read_text())["expires"] > json.loads(first)["expires"]


@pytest.mark.parametrize("is_alive", [False, True])
def test_a_retry_outwaits_the_lease_of_a_dead_machine_but_not_of_a_live_one(
    is_alive, tmp_path, monkeypatch
):
    def claim(seconds):
        content = {"host": "pod", "pid": 1, "expires": time.time() + seconds}
        Location.of(tmp_path / "_lease/other.json").write(json.dumps(content).encode())

    claim(30)
    monkeypatch.setattr(time, "sleep", lambda seconds: claim(300 if is_alive else -1))
    refusal = pytest.raises(ScaledaError, match="on pod") if is_alive else nullcontext()
    with refusal, Lease(Location.of(tmp_path)) as lease:
        lease.check()
