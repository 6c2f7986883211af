"""Full float32 in cuDNN, whose default keeps 10 bits and so gives other answers than a CPU."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

_LOCK = threading.RLock()  # the settings are the whole process's


@contextmanager
def without_tf32() -> Iterator[None]:
    """A block in which convolutions and recurrent layers do not use TF32."""
    cudnn: Any = torch.backends.cudnn
    with _LOCK:
        before = cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision
        cudnn.conv.fp32_precision = cudnn.rnn.fp32_precision = "ieee"
        try:
            yield
        finally:
            cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision = before
