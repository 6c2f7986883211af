"""Images through a timm network, up to the layer before its classifier."""

import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import safetensors.torch
import timm
import torch
from torch import Tensor

from scaleda.encoders.pretrained.base import Chunk, PretrainedNetwork
from scaleda.inputs.image import open_upright
from scaleda.ops.torch.transfer import separate_tensors

_CONFIG, _WEIGHTS = "config.json", "model.safetensors"


class Network(PretrainedNetwork):
    """A timm network and its preprocessing. A picture is one piece, whose cost is 1."""

    EXAMPLES, CHUNK_COST, GPU_CHUNK_COST, HELD_COST = 15_000, 8, 64, 96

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

    def cut(self, items: list[bytes], most: int) -> Iterator[Chunk]:
        present = np.flatnonzero(list(map(len, items)))
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            for start in range(0, len(present), most):
                owners = present[start : start + most]
                pixels = np.stack(list(pool.map(self._decode, (items[i] for i in owners))))
                yield Chunk(pixels, owners, np.ones(len(owners), np.float32), len(owners))

    def run(self, inputs: Tensor) -> Tensor:
        vectors: Tensor = self.network(inputs.contiguous(memory_format=torch.channels_last))
        return vectors

    def _decode(self, content: bytes) -> Tensor:
        pixels: Tensor = self._transform(open_upright(content).convert(self._mode))
        return pixels
