"""Runs and registered models: the only importer of mlflow."""

import os

from scaleda.limits import wait_seconds

# MLflow reads these as it is imported.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", str(max(1, wait_seconds() // 3)))
if not os.environ.get("SCALEDA_VERBOSE"):
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "ERROR")
