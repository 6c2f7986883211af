"""Texts through a sentence-transformers encoder. A long text is read in pieces."""

import logging
import re
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from sentence_transformers import SentenceTransformer
from torch import Tensor, nn
from transformers.utils import logging as transformers_logging

from scaleda.arrays.dense import Array
from scaleda.arrays.ragged import Ragged
from scaleda.batching.plan import pack
from scaleda.encoders.pretrained.base import Chunk, PretrainedNetwork
from scaleda.ops.torch.transfer import as_array, map_leaves
from scaleda.text.markup import plain_text

log = logging.getLogger(__name__)

# An empty file. Models of format 1 lack it, and so cut long texts and read markup as it stands.
_READS_PIECES = "reads_pieces"
_QUANTISED = "quantised.onnx"
_PROMPT = "scaleda"  # the name under which the chosen prompt is saved with the network
_E5 = re.compile(r"\be5-(small|base|large)(?!.*instruct)", re.IGNORECASE)
_TOKENISED_TEXTS = 1024  # at once, on all cores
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

    EXAMPLES, CHUNK_COST, GPU_CHUNK_COST, HELD_COST = 80_000, 384, 16_384, 4096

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
            self.length = self.run(self.network.preprocess(["a"], self._prompt)).shape[1]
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

    def embed(self, items: Ragged, device: str, in_16_bits: bool = True) -> Array:
        """8-bit weights run on the CPU alone, so that the vectors do not depend on the device."""
        if self._session is None:
            return super().embed(items, device, in_16_bits)
        vectors = np.zeros((len(items), self.length), np.float32)
        for chunk in self.cut(items.to_bytes(), self.GPU_CHUNK_COST):
            found = self._session(chunk.inputs)[:, : self.length]
            np.add.at(vectors, chunk.owners, found * chunk.shares[:, None])
        return vectors

    def cut(self, items: list[bytes], most: int) -> Iterator[Chunk]:
        texts = pa.array(items, pa.large_string())
        texts = plain_text(texts) if self._reads_pieces else texts
        owners, ones = np.arange(len(texts)), np.ones(len(texts), np.float32)
        if self.network.transformers_model is None:  # static word vectors, which read any length
            for start in range(0, len(texts), most):
                some = owners[start : start + most]
                yield Chunk(self._tokenised(texts.take(some)), some, ones[some], len(some))
            return
        window, overhead = self.network.max_seq_length, self._overhead
        if not self._reads_pieces:
            reached = yield from self._chunks(texts, owners, ones, most, range(window + 1))
            if count := (reached == window).sum():
                log.warning(
                    "%d of %d texts were cut at %d tokens. A newly trained model reads them whole.",
                    *(count, len(texts), window),
                )
            return
        # Only a text that fills the window is tokenised again, to find where its pieces start.
        is_long = pc.count_substring(texts, " ").to_numpy() >= window
        some, fitting = owners[~is_long], range(overhead + 1, window)
        reached = yield from self._chunks(texts.take(some), some, ones[some], most, fitting)
        is_long[some] = reached >= window
        if is_long.any():
            pieces, counts = self._pieces(texts.filter(is_long).to_pylist())
            shares = (1 / counts.repeat(counts)).astype(np.float32)
            yield from self._chunks(
                pieces, owners[is_long].repeat(counts), shares, most, range(window + 1)
            )

    def run(self, inputs: Any) -> Tensor:
        vectors: Tensor = self.network(dict(inputs))["sentence_embedding"]
        return vectors[:, : self.network.truncate_dim]

    @cached_property
    def _overhead(self) -> int:
        """The tokens of an empty text."""
        return int(self._tokenised(pa.array([""]))["attention_mask"].sum())

    def _tokenised(self, texts: pa.Array) -> dict[str, Any]:
        features = self.network.preprocess(texts.to_pylist(), self._prompt)
        return dict(map_leaves(as_array, Tensor, dict(features)))

    def _chunks(
        self, texts: pa.Array, owners: Array, shares: Array, most: int, wanted: range
    ) -> Generator[Chunk, None, Array]:
        """Chunks of the texts whose number of tokens is `wanted`. Returns every text's number."""
        order, tokens = np.argsort(-pc.binary_length(texts).to_numpy()), np.zeros(len(texts), int)
        for start in range(0, len(texts), _TOKENISED_TEXTS):
            some = order[start : start + _TOKENISED_TEXTS]
            features = self._tokenised(texts.take(some))
            tokens[some] = lengths = features["attention_mask"].sum(1)
            rows = np.flatnonzero((wanted.start <= lengths) & (lengths < wanted.stop))
            rows = rows[np.argsort(-lengths[rows], kind="stable")]
            for first, last in pairwise(pack(lengths[rows].clip(max=most), most)):
                chosen, cost = some[rows[first:last]], int(lengths[rows[first:last]].sum())
                inputs = _without_padding(features, rows[first:last])
                yield Chunk(inputs, owners[chosen], shares[chosen], cost)
        return tokens

    def _pieces(self, texts: list[str]) -> tuple[pa.Array, Array]:
        """The texts in pieces that fit the window, and the number of each one's pieces."""
        tokenise, window = self.network.tokenizer, self.network.max_seq_length
        overhead = len(tokenise(self._prompt or "")["input_ids"])
        spans = tokenise(
            texts, add_special_tokens=False, return_offsets_mapping=True, verbose=False
        )["offset_mapping"]
        tokens = np.array(list(map(len, spans)))
        needed = -(-tokens // max(1, window - overhead - _SLACK))
        counts = np.where(tokens + overhead > window, needed, tokens > 0)
        pieces = [p for each in zip(texts, spans, counts, strict=True) for p in _cut(*each)]
        return pa.array(pieces, pa.large_string()), counts


def _without_padding(features: dict[str, Any], rows: Array) -> dict[str, Any]:
    """Some rows of a padded batch, without the columns in which none of them has a token."""
    cells = np.ix_(rows, features["attention_mask"][rows].any(0))
    return dict(map_leaves(lambda values: values[cells], np.ndarray, features))


def _cut(text: str, spans: list[tuple[int, int]], count: int) -> list[str]:
    """`count` pieces with equally many tokens, given each token's span of characters."""
    starts = [spans[len(spans) * piece // count][0] for piece in range(1, count)]
    return [text[start:end] for start, end in pairwise([0, *starts, len(text)])][:count]


def _own_prompt(network: SentenceTransformer, name: str) -> str:
    """The prompt that a network's makers mean for classifying. E5's files do not list theirs."""
    prompts = {key.lower(): prompt for key, prompt in network.prompts.items()}
    keys = "classification", (network.default_prompt_name or "").lower(), "query"
    return next(filter(None, map(prompts.get, keys)), "query: " if _E5.search(name) else "")
