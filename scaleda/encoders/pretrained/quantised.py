"""A network of texts with 8-bit weights, in ONNX Runtime on a CPU."""

import logging
import os
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from scaleda.arrays.dense import Array, inverse_permutation

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # which it reads as it starts
import onnxruntime

onnxruntime.disable_telemetry_events()
_LARGEST_WEIGHT = 63  # with 7 bits, the sums of processors that lack VNNI cannot overflow
_TOKENS, _RUNTIME = 256, "com.microsoft"


def export(network: nn.Module, features: dict[str, Any], file: Path) -> None:
    """Write a sentence-transformers `network`, given the `features` of two texts of some words."""
    tokens = {name: values for name, values in features.items() if isinstance(values, Tensor)}

    class Embedding(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.network = network

        def forward(self, tokens: dict[str, Tensor]) -> Any:
            return self.network(features | tokens)["sentence_embedding"]

    free = dict.fromkeys((0, 1), torch.export.Dim.DYNAMIC)
    with _quiet():
        program = torch.onnx.export(
            Embedding().eval(),
            kwargs={"tokens": tokens},
            input_names=list(tokens),
            dynamic_shapes={"tokens": dict.fromkeys(tokens, free)},
            verbose=False,
        )
    assert program is not None
    file.write_bytes(_quantise(program.model_proto).SerializeToString())


def _quantise(model: Any) -> Any:
    """Make each product with a matrix of weights one of 8-bit integers.

    Each token's activations get a scale of their own. ONNX Runtime's quantiser takes one scale for
    the whole batch, by which a text's vector would depend on the other texts.
    """
    from onnx import helper, numpy_helper

    arrays = {each.name: numpy_helper.to_array(each) for each in model.graph.initializer}
    arrays |= {"last": np.array([-1]), "step": np.float32(1 / 127), "middle": np.uint8(128)}
    nodes, rounded = [], set()

    def add(kind: str, inputs: list[str], output: str, domain: str = "") -> str:
        nodes.append(helper.make_node(kind, inputs, [output], domain=domain))
        return output

    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with the paths of this machine
        if node.op_type != "MatMul" or np.ndim(arrays.get(node.input[1], 0)) != 2:
            nodes.append(node)
            continue
        (x, w), (y,) = node.input, node.output
        if x not in rounded:
            rounded.add(x)
            add("ReduceMax", [add("Abs", [x], f"{x}/abs"), "last"], f"{x}/scale")
            unit = add("Div", [x, f"{x}/scale"], f"{x}/unit")
            add("QuantizeLinear", [unit, "step", "middle"], f"{x}/8")
        arrays[f"{w}/step"] = step = abs(arrays[w]).max(0).clip(1e-20) / _LARGEST_WEIGHT
        arrays[f"{w}/8"] = np.rint(arrays[w] / step).astype(np.int8)
        inputs = [f"{x}/8", f"{w}/8", "step", f"{w}/step", "middle"]
        add("Mul", [add("MatMulIntegerToFloat", inputs, f"{y}/unit", _RUNTIME), f"{x}/scale"], y)
    used = {name for node in nodes for name in node.input}
    kept = [numpy_helper.from_array(np.asarray(v), n) for n, v in arrays.items() if n in used]
    graph = helper.make_graph(nodes, "quantised", model.graph.input, model.graph.output, kept)
    opsets = [*model.opset_import, helper.make_opsetid(_RUNTIME, 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=model.ir_version)


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter writes advice that is meant for the authors of networks."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)


class Session:
    """Runs what `export` wrote, on PyTorch's number of threads."""

    def __init__(self, content: bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        self._inputs = [each.name for each in self._session.get_inputs()]

    def __call__(self, features: dict[str, Any]) -> Array:
        """The vector of each text in a padded batch.

        Only texts of equal length go through together. Padding would change the last digits of
        some sums, and rounding to 8 bits would make much of that.
        """
        arrays = {name: features[name] for name in self._inputs}
        masks = features["attention_mask"] > 0
        lengths = masks.sum(1)
        alike = (np.flatnonzero(lengths == length) for length in np.unique(lengths))
        batches = [
            batch
            for rows in alike
            for batch in np.array_split(rows, -(-lengths[rows].sum() // _TOKENS))
        ]

        def vectors(rows: Array) -> Any:
            own = {n: v[rows][masks[rows]].reshape(len(rows), -1) for n, v in arrays.items()}
            return self._session.run(None, own)[0]

        batches = list(filter(len, batches))
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            found = np.concatenate(list(pool.map(vectors, batches)))
        return np.asarray(found[inverse_permutation(np.concatenate(batches))])
