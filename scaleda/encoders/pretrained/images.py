"""Images through a timm network, up to the layer before its classifier."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import timm
import torch
from torch import Tensor

from scaleda.arrays.dense import Array
from scaleda.encoders.pretrained.base import PretrainedNetwork
from scaleda.inputs.image import open_upright
from scaleda.ops.weights import separate_tensors

_CONFIG, _WEIGHTS = "config.json", "model.safetensors"


class Network(PretrainedNetwork):
    """A timm network and its preprocessing. A picture is one piece, whose cost is 1."""

    EXAMPLES, CHUNK_COST, HELD_COST = 15_000, 8, 96

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        config = json.loads((folder / _CONFIG).read_text())
        arguments = config.get("model_args", {}) | {"num_classes": 0}
        self.network = timm.create_model(config["architecture"], **arguments).eval()
        self.network.load_state_dict(safetensors.torch.load_file(folder / _WEIGHTS))
        self.network.to(memory_format=torch.channels_last)
        self._transform = timm.data.create_transform(**config["preprocessing"])
        size = config["preprocessing"]["input_size"]
        self._mode = "L" if size[0] == 1 else "RGB"
        with torch.no_grad():
            self.length = self.network(torch.zeros(1, *size)).shape[1]

    @staticmethod
    def export(name: str, folder: Path, prompt: str | None) -> None:
        is_repository = "/" in name and ":" not in name
        source = "local-dir:" if Path(name).is_dir() else "hf-hub:" if is_repository else ""
        network = timm.create_model(source + name, pretrained=True, num_classes=0)
        config = {
            "architecture": network.pretrained_cfg["architecture"],
            "preprocessing": timm.data.resolve_model_data_config(network),
        }
        if arguments := network.pretrained_model_args:
            config["model_args"] = arguments
        (folder / _CONFIG).write_text(json.dumps(config))
        safetensors.torch.save_file(separate_tensors(network.state_dict()), folder / _WEIGHTS)

    def save(self, folder: Path) -> None:
        safetensors.torch.save_file(separate_tensors(self.network.state_dict()), folder / _WEIGHTS)

    def pieces(self, items: list[bytes]) -> tuple[list[Any], Array, Array]:
        owners = np.flatnonzero(list(map(len, items)))
        return [items[i] for i in owners], owners, np.ones(len(owners), np.int64)

    def prepare(self, pieces: list[bytes]) -> Tensor:
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            pixels = torch.stack(list(pool.map(self._decode, pieces)))
        return pixels.to(self.device, memory_format=torch.channels_last)

    def run(self, prepared: Tensor) -> Tensor:
        vectors: Tensor = self.network(prepared)
        return vectors

    def _decode(self, content: bytes) -> Tensor:
        pixels: Tensor = self._transform(open_upright(content).convert(self._mode))
        return pixels
