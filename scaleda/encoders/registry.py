"""All encoders. To add one, subclass `Encoder` in a file of its own and list it here."""

from typing import Any

from scaleda.dataset.stats import DatasetStats
from scaleda.encoders.base import Concatenation, Encoder
from scaleda.encoders.ngrams import NgramEncoder
from scaleda.encoders.vectors import VectorEncoder
from scaleda.encoders.words import WordEncoder

ENCODERS: list[type[Encoder]] = [WordEncoder, NgramEncoder, VectorEncoder]


def build_encoders(settings: Any, stats: DatasetStats) -> Concatenation:
    """All the encoders that apply to a dataset, combined into one."""
    return Concatenation(
        [kind(settings, stats) for kind in ENCODERS if kind.is_used(settings, stats)]
    )
