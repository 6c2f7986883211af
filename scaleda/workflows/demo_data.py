"""Real text that needs no download: the docstrings of the libraries that scaleda installs.

A module is a group, each of its docstrings an item, and its subpackage the label.
"""

import importlib.util
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scaleda.arrays.hashing import hash_bytes, uniform
from scaleda.storage import home
from scaleda.storage.location import Location
from scaleda.storage.parquet import write_parquet

COLUMNS = {"text": ("docstring",), "group": "module", "id": "name", "label": "subpackage"}
_SUBPACKAGES = """
    mlflow.store mlflow.tracing pandas.io pyspark.ml pyspark.sql ray.autoscaler ray.data ray.serve
    ray.tune scipy.linalg scipy.optimize scipy.signal scipy.sparse scipy.stats torch.distributions
    torch.fx torch.nn torch.onnx
""".split()
_DOCSTRING = re.compile(r':\n +r?"""\s*(.+?)(?:\n\s*\n|""")', re.DOTALL)
_TEST_SHARE = 0.2
_MOST_PER_MODULE = 60


def prepare() -> Location:
    """The folder with `train.parquet` and `test.parquet`, which are written if they are missing."""
    folder = home.home() / "demo"
    if not all((folder / f"{name}.parquet").exists() for name in ("train", "test")):
        table = pa.Table.from_pylist([row for name in _SUBPACKAGES for row in _rows(name)])
        is_test = uniform(hash_bytes(table["module"].combine_chunks()), salt=3) < _TEST_SHARE
        known, new = table.filter(np.logical_not(is_test)), table.filter(is_test)
        is_copied = pc.is_in(new["docstring"], known["docstring"])  # and so no fair test
        write_parquet(folder / "train.parquet", known)
        write_parquet(folder / "test.parquet", new.filter(pc.invert(is_copied)))
    return folder


def _rows(subpackage: str) -> Iterator[dict[str, str]]:
    """Files are read, not imported."""
    library, name = subpackage.split(".")
    spec = importlib.util.find_spec(library)
    if spec is None or spec.origin is None:
        return
    root = Path(spec.origin).parent
    for file in sorted((root / name).rglob("*.py")):
        parts = file.relative_to(root.parent).with_suffix("").parts
        if "tests" not in parts:
            module = ".".join(parts)
            for n, text in enumerate(_summaries(file)[:_MOST_PER_MODULE]):
                yield {
                    "module": module,
                    "name": f"{module}:{n}",
                    "docstring": text,
                    "subpackage": subpackage,
                }


def _summaries(file: Path) -> list[str]:
    """The first paragraph of each docstring."""
    paragraphs = (found.split() for found in _DOCSTRING.findall(file.read_text("utf-8", "replace")))
    return [" ".join(words) for words in paragraphs if len(words) >= 4]
