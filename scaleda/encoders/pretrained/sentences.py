"""Texts through a sentence-transformers encoder. A long text is read in pieces."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.util import batch_to_device
from torch import Tensor, nn
from transformers.utils import logging as transformers_logging

from scaleda.arrays.dense import Array
from scaleda.arrays.ragged import Ragged
from scaleda.encoders.pretrained.base import PretrainedNetwork
from scaleda.text.markup import plain_text

log = logging.getLogger(__name__)

# An empty file. Models of format 1 lack it, and so cut long texts and read markup as it stands.
_READS_PIECES = "reads_pieces"
_QUANTISED = "quantised.onnx"
_PROMPT = "scaleda"  # the name under which the chosen prompt is saved with the network
_E5 = re.compile(r"\be5-(small|base|large)(?!.*instruct)", re.IGNORECASE)
_TOKENISED_TEXTS = 512  # at once
_SLACK = 8  # tokens; a piece that starts within a word may be tokenised into a few more


@contextmanager
def _no_progress_bars() -> Iterator[None]:
    was_enabled = transformers_logging.is_progress_bar_enabled()
    transformers_logging.disable_progress_bar()
    try:
        yield
    finally:
        if was_enabled:
            transformers_logging.enable_progress_bar()


class Network(PretrainedNetwork):
    """A sentence-transformers model. The cost of a piece is its number of tokens."""

    EXAMPLES, CHUNK_COST, HELD_COST = 80_000, 384, 4096

    @_no_progress_bars()
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.network = SentenceTransformer(str(folder), device="cpu", local_files_only=True).eval()
        self._reads_pieces = (folder / _READS_PIECES).exists()
        prompts = self.network.prompts
        self._prompt = prompts.get(_PROMPT, prompts.get(self.network.default_prompt_name))
        for table in self.network.modules():
            if isinstance(table, nn.Embedding):  # a step meets few rows, but would exchange all
                table.requires_grad_(False)
        self._session = None
        with torch.no_grad():
            self.length = self.run(self.prepare(["a"])).shape[1]
        if (folder / _QUANTISED).exists():
            from scaleda.encoders.pretrained.quantised import Session

            self._session = Session((folder / _QUANTISED).read_bytes())

    @staticmethod
    @_no_progress_bars()
    def export(name: str, folder: Path, prompt: str | None) -> None:
        network = SentenceTransformer(name, device="cpu").float()
        network.prompts[_PROMPT] = _own_prompt(network, name) if prompt is None else prompt
        network.save(str(folder), create_model_card=False, safe_serialization=True)
        (folder / _READS_PIECES).touch()

    @_no_progress_bars()
    def save(self, folder: Path) -> None:
        self.network.save(str(folder), create_model_card=False, safe_serialization=True)
        (folder / _QUANTISED).unlink(missing_ok=True)  # which had the earlier weights

    def quantise(self, folder: Path) -> None:
        from scaleda.encoders.pretrained import quantised

        if self.network.transformers_model is not None:  # static word vectors multiply nothing
            example = self.network.preprocess(["A text of a few words.", "Another."], self._prompt)
            quantised.export(self.network, dict(example), folder / _QUANTISED)

    def embed(self, items: Ragged, device: str) -> Array:
        """8-bit weights run on the CPU alone, so that the vectors do not depend on the device."""
        if self._session is None:
            return super().embed(items, device)
        pieces, owners, costs = self.pieces(items.to_bytes())
        vectors, order = np.zeros((len(items), self.length), np.float32), np.argsort(costs)
        shares = costs / np.bincount(owners, costs)[owners]
        for start in range(0, len(pieces), _TOKENISED_TEXTS):
            chosen = order[start : start + _TOKENISED_TEXTS]
            found = self._session(self.prepare([pieces[i] for i in chosen]))[:, : self.length]
            np.add.at(vectors, owners[chosen], found * shares[chosen, None].astype(np.float32))
        return vectors

    def pieces(self, items: list[bytes]) -> tuple[list[Any], Array, Array]:
        texts, window = [item.decode() for item in items], self.network.max_seq_length
        if self._reads_pieces:
            texts = plain_text(pa.array(texts, pa.large_string())).to_pylist()
        if self.network.transformers_model is None or not texts:  # as static word vectors are
            return texts, np.arange(len(texts)), np.ones(len(texts), np.int64)
        tokenise = self.network.tokenizer
        overhead = len(tokenise(self._prompt or "")["input_ids"])
        spans = tokenise(
            texts, add_special_tokens=False, return_offsets_mapping=True, verbose=False
        )["offset_mapping"]
        tokens = np.array(list(map(len, spans)))
        is_long = tokens + overhead > window
        if not self._reads_pieces:
            if is_long.any():
                log.warning(
                    "%d of %d texts were cut at %d tokens. A newly trained model reads them whole.",
                    *(is_long.sum(), len(texts), window),
                )
            return texts, np.arange(len(texts)), np.minimum(tokens + overhead, window)
        counts = np.where(is_long, -(-tokens // max(1, window - overhead - _SLACK)), tokens > 0)
        owners = np.repeat(np.arange(len(texts)), counts)
        pieces = [p for each in zip(texts, spans, counts, strict=True) for p in _cut(*each)]
        return pieces, owners, tokens[owners] // counts[owners] + overhead

    def prepare(self, pieces: list[str]) -> Any:
        return batch_to_device(self.network.preprocess(pieces, self._prompt), self.device)

    def run(self, prepared: Any) -> Tensor:
        vectors: Tensor = self.network(dict(prepared))["sentence_embedding"]
        return vectors[:, : self.network.truncate_dim]


def _cut(text: str, spans: list[tuple[int, int]], count: int) -> list[str]:
    """`count` pieces with equally many tokens, given each token's span of characters."""
    starts = [spans[len(spans) * piece // count][0] for piece in range(1, count)]
    return [text[start:end] for start, end in pairwise([0, *starts, len(text)])][:count]


def _own_prompt(network: SentenceTransformer, name: str) -> str:
    """The prompt that a network's makers mean for classifying. E5's files do not list theirs."""
    prompts = {key.lower(): prompt for key, prompt in network.prompts.items()}
    keys = "classification", (network.default_prompt_name or "").lower(), "query"
    return next(filter(None, map(prompts.get, keys)), "query: " if _E5.search(name) else "")
