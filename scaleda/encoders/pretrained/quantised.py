"""A network of texts with 8-bit weights, in ONNX Runtime on a CPU."""

import logging
import tempfile
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from torch import Tensor, nn

from scaleda.arrays.dense import Array


def export(network: nn.Module, features: dict[str, Any], file: Path) -> None:
    """Write a sentence-transformers `network`, given the `features` of one text of some words."""
    import onnx
    from onnxruntime.quantization import QuantType, quantize_dynamic

    tokens = {name: values for name, values in features.items() if isinstance(values, Tensor)}

    class Embedding(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.network = network

        def forward(self, tokens: dict[str, Tensor]) -> Any:
            return self.network(features | tokens)["sentence_embedding"]

    shapes = {name: {1: torch.export.Dim.DYNAMIC} for name in tokens}
    with tempfile.TemporaryDirectory() as scratch, _quiet():
        whole = Path(scratch, "whole.onnx")
        options: dict[str, Any] = {
            "input_names": list(tokens),
            "dynamic_shapes": {"tokens": shapes},
        }
        torch.onnx.export(
            Embedding().eval(), (), whole, kwargs={"tokens": tokens}, verbose=False, **options
        )
        graph = onnx.load(whole)
        del graph.graph.value_info[:]  # the quantiser infers the shapes again
        for node in graph.graph.node:
            del node.metadata_props[:]  # stack traces, with the paths of this machine
        # With 7 bits of each weight, processors that lack VNNI cannot overflow.
        choices = {"per_channel": True, "reduce_range": True, "weight_type": QuantType.QInt8}
        quantize_dynamic(graph, file, op_types_to_quantize=["MatMul"], **choices)


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter and the quantiser write advice that is meant for the authors of networks."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)


class Session:
    """Runs what `export` wrote.

    Each text goes through on its own. Activations are scaled to 8 bits by their range over the
    whole input, so in a batch a text's vector would depend on the others.
    """

    def __init__(self, content: bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        self._inputs = [each.name for each in self._session.get_inputs()]

    def __call__(self, features: dict[str, Any]) -> Array:
        """The vector of each text in a padded batch."""
        arrays = {name: features[name].numpy() for name in self._inputs}
        masks = features["attention_mask"].numpy() > 0

        def vector(row: int) -> Array:
            own = {name: values[row, masks[row]][None] for name, values in arrays.items()}
            return np.asarray(self._session.run(None, own)[0][0])

        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            return np.stack(list(pool.map(vector, range(len(masks)))))
