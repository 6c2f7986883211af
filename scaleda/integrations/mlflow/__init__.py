"""Tracking runs and registering models in MLflow."""

from scaleda.integrations.environment import mlflow_defaults, variables

with variables(mlflow_defaults()):  # MLflow reads some of them as it is imported
    import mlflow  # noqa: F401
