"""Choosing the engine that a command's flags or an estimator's parameters ask for."""

from scaleda.engine import Engine


def choose_engine(
    engine: str = "local", workers: int = 1, gpu: bool = False, cpus_per_worker: int | None = None
) -> Engine:
    """This process, unless the `engine` is "ray" or there are several workers."""
    if engine == "local" and workers == 1:
        return Engine(gpu)
    from scaleda.integrations.ray.engine import RayEngine

    return RayEngine(gpu, workers, cpus_per_worker)
