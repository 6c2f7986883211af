"""Work on each shard, in a pool of Ray Data actors. They get shard numbers, never rows."""

import logging
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np
import ray
import ray.data
from ray import cloudpickle

from scaleda.engine import Engine
from scaleda.errors import ScaledaError
from scaleda.integrations.environment import is_verbose
from scaleda.integrations.ray import cluster
from scaleda.limits import wait_seconds

_T = TypeVar("_T")
_START_SECONDS = 240  # that a worker which has a place may take to load its model


def map_on_workers(
    task: Callable[[int, str], _T], count: int, workers: int, bundle: dict[str, float]
) -> Iterator[_T]:
    """`task(number, device)` for each number up to `count`, in any order."""
    _quieten()
    numbers = ray.data.from_items(list(range(count)), override_num_blocks=count)
    numbers.context.wait_for_min_actors_s = wait_seconds() + _START_SECONDS
    results = numbers.map_batches(
        _Worker,
        fn_constructor_args=([cluster.share(task)], "GPU" in bundle),
        batch_size=1,
        compute=ray.data.ActorPoolStrategy(size=workers, max_tasks_in_flight_per_actor=1),
        num_cpus=bundle["CPU"],
        num_gpus=bundle.get("GPU", 0),
    )
    try:
        for row in results.iter_rows():
            result = cloudpickle.loads(row["result"])
            if isinstance(result, ScaledaError):
                raise result
            yield result
    except ray.exceptions.GetTimeoutError:
        raise ScaledaError(
            f"The {workers} workers did not start in time, perhaps because another job took "
            "their place. Run the command again, or raise SCALEDA_WAIT_SECONDS."
        ) from None


class _Worker:
    def __init__(self, task: list[Any], gpu: bool) -> None:
        self._task, self._engine = cluster.fetch(task[0]), Engine(gpu)

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        try:
            with cluster.explain_missing_files():
                result = self._task(int(batch["item"][0]), self._engine.device)
        except ScaledaError as error:
            result = error
        return {"result": np.array([cloudpickle.dumps(result)], object)}


def _quieten() -> None:
    if not is_verbose():
        context = ray.data.DataContext.get_current()
        context.enable_progress_bars = context.print_on_execution_start = False
        logging.getLogger("ray.data").setLevel(logging.ERROR)
