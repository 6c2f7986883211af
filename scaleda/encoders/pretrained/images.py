"""Images through a timm network, up to the layer before its classifier."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import safetensors.torch
import timm
import torch

from scaleda.arrays.dense import Array
from scaleda.inputs.image import open_upright

_BATCH = 32


def export(name: str, folder: Path) -> None:
    """Download a timm network, and save its weights and preprocessing in `folder`."""
    source = (
        "local-dir:"
        if Path(name).is_dir()
        else "hf-hub:"
        if "/" in name and ":" not in name
        else ""
    )
    network = timm.create_model(source + name, pretrained=True, num_classes=0)
    config = {
        "architecture": network.pretrained_cfg["architecture"],
        "preprocessing": timm.data.resolve_model_data_config(network),
    }
    (folder / "config.json").write_text(json.dumps(config))
    safetensors.torch.save_file(
        {key: value.contiguous() for key, value in network.state_dict().items()},
        folder / "model.safetensors",
    )


class Network:
    """A timm network that `export` saved. `length` is that of its vectors."""

    def __init__(self, folder: Path) -> None:
        config = json.loads((folder / "config.json").read_text())
        self._network = timm.create_model(config["architecture"], num_classes=0).eval()
        self._network.load_state_dict(safetensors.torch.load_file(folder / "model.safetensors"))
        self._transform = timm.data.create_transform(**config["preprocessing"])
        with torch.no_grad():
            self.length = self._network(
                torch.zeros(1, *config["preprocessing"]["input_size"])
            ).shape[1]

    def embed(self, rows: pa.Table, device: str) -> Array:
        """One vector for the picture of each row."""
        network = self._network.to(device, memory_format=torch.channels_last)
        vectors = []
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            for start in range(0, len(rows), _BATCH):
                pictures = rows["image"][start : start + _BATCH].to_pylist()
                pixels = torch.stack(list(pool.map(self._decode, pictures)))
                vectors.append(network(pixels.to(device, memory_format=torch.channels_last)))
        return torch.cat(vectors).cpu().numpy()

    def _decode(self, content: bytes) -> torch.Tensor:
        pixels: torch.Tensor = self._transform(open_upright(content))
        return pixels
