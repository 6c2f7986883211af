"""Topics for data that comes in groups.

The public interface is the command line, the names in `__all__`, `scaleda.spark` and
`scaleda.serving`. Every other module is private, and may change in any release.
"""

import importlib
from typing import TYPE_CHECKING, Any

from scaleda.errors import ScaledaError

if TYPE_CHECKING:
    from scaleda.estimators import GSM, LDA, TAM, Auto, LogisticLDA, load
    from scaleda.serving import serve

__version__ = "0.1.0"
__all__ = ["GSM", "LDA", "TAM", "Auto", "LogisticLDA", "ScaledaError", "load", "serve"]


def __getattr__(name: str) -> Any:
    """Import PyTorch and Spark only when they are needed."""
    if name == "spark":
        return importlib.import_module("scaleda.spark")
    if name == "serve":
        return importlib.import_module("scaleda.serving").serve
    if name in __all__:
        return getattr(importlib.import_module("scaleda.estimators"), name)
    raise AttributeError(f"module 'scaleda' has no attribute {name!r}")
