"""Speed and scale. Unless a part says otherwise, every contestant has one thread."""

import os

for _library in ("OMP", "MKL", "OPENBLAS", "NUMBA"):  # Arrow follows OMP_NUM_THREADS too
    os.environ[f"{_library}_NUM_THREADS"] = "1"
