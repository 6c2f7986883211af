"""Starting `scaleda score` sooner and in less memory."""

import importlib.abc
import os
import sys
from typing import Any

_UNUSED = "pandas", "scipy.linalg"


class _Refusal(importlib.abc.MetaPathFinder):
    def find_spec(self, name: str, *_: Any, **__: Any) -> None:
        if name in _UNUSED:
            raise ImportError(name)


def skip_optional_imports() -> None:
    """Let Arrow and Numba start as if pandas and SciPy's linear algebra were not installed.

    On first use each imports those if it can, which costs half a second and 50 MB. Arrow then
    does not know a pandas table, so this is not for commands that use Ray, Spark or MLflow.
    """
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # its own keeps what is freed
    import pyarrow as pa

    from scaleda.arrays.hashing import hash_bytes

    sys.meta_path.insert(0, refusal := _Refusal())
    try:
        hash_bytes(pa.array([""]))
    finally:
        sys.meta_path.remove(refusal)
