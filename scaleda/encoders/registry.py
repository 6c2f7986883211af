"""All encoders. To add one, subclass `Encoder` in a file of its own and list it here."""

from typing import Any

from scaleda.dataset.stats import DatasetStats
from scaleda.encoders.base import Encoder
from scaleda.encoders.features import FeatureEncoder
from scaleda.encoders.ngrams import NgramEncoder
from scaleda.encoders.vectors import VectorEncoder
from scaleda.encoders.words import WordEncoder

ENCODERS: list[type[Encoder]] = [
    WordEncoder,
    NgramEncoder,
    VectorEncoder,
    FeatureEncoder,
]  # texts come first


def build_encoders(settings: Any, stats: DatasetStats) -> dict[str, Encoder]:
    """The encoders that apply to a dataset, by the name of their input."""
    return {kind.INPUT: kind(settings, stats) for kind in ENCODERS if kind.is_used(settings, stats)}
