"""The private names that models which release de4414e registered in MLflow import when they load.

Such a model runs on its own copy of the code, unless the process has already imported scaleda.
`scaleda/__init__.py` adds this folder to the package's path for that case. Nothing else may use it.
"""
