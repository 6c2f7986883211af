import threading

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from scaleda import threads


@pytest.fixture(autouse=True)
def _two_threads(monkeypatch):
    monkeypatch.setattr(threads, "thread_count", lambda: 2)


def test_work_overlaps_in_order_and_reads_little_ahead():
    both, made = threading.Barrier(2, timeout=10), []
    values = (made.append(number) or number for number in range(20))
    results = threads.map_in_threads(lambda number: (both.wait(), number)[1], values)
    assert (next(results), len(made)) == (0, 3)
    assert list(results) == list(range(1, 20))


def test_calls_that_overlap_leave_numpys_threads_as_they_were():
    def counts():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        first, second = (threads.map_in_threads(abs, range(9)) for _ in range(2))
        next(first), next(second), list(first)
        assert counts() == {1}
        list(second)
        assert counts() == {2}
