"""Training and scoring on the workers of a Ray cluster."""

from scaleda.integrations.environment import ray_defaults, variables

with variables(ray_defaults()):  # Ray reads some of them as it is imported
    import ray  # noqa: F401
