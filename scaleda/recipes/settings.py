"""One flat set of keys for users, routed to the typed settings that own them."""

import math
import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

import yaml
from pydantic import Field, ValidationError

from scaleda.dataset.stats import DatasetStats
from scaleda.errors import ScaledaError, suggest
from scaleda.models.base import ModelSpec
from scaleda.records import Record, SettingsRecord
from scaleda.storage.location import Location
from scaleda.text.vocabulary import VocabularySettings
from scaleda.topics.describe import ReportSettings
from scaleda.training.settings import TrainingSettings, TuningSettings

_R = TypeVar("_R", bound=Record)
_Loader = type[yaml.SafeLoader] | type[yaml.BaseLoader]
AUTO_TOPICS = "auto"  # stands for a number that the data gives later
_LEAST_STEPS = 300
_RATES = "learning_rate", "word_learning_rate"
_LEAST_VALIDATION, _MOST_VALIDATION = 50, 20_000  # groups
_MOST_ROWS, _MOST_WORDS = 1 << 15, 1 << 18  # in a step
_REFIT_BELOW = 50_000  # groups; above it, the validation groups add too little to matter


def read_settings(config: str | None, pairs: Iterable[str]) -> dict[str, Any]:
    """The keys of a YAML file, and then `KEY=VALUE` pairs over them."""
    given = _read_mapping(config, "epochs: 10", yaml.SafeLoader) if config else {}
    for pair in pairs:
        key, _, value = pair.partition("=")
        given[key.replace("-", "_")] = _parse(value, pair, yaml.SafeLoader)
    return given


def read_seed_words(given: dict[str, Any]) -> dict[str, Any]:
    """`seed_words` may name a YAML file. Its words stay text, even `no` and `007`."""
    seeds = given.get("seed_words")
    if not isinstance(seeds, str | os.PathLike):
        return given
    return given | {"seed_words": _read_mapping(seeds, "sport: [goal, match]", yaml.BaseLoader)}


def _read_mapping(path: str | os.PathLike[str], example: str, loader: _Loader) -> dict[str, Any]:
    location = Location.of(path)
    if not location.info().is_file:
        raise ScaledaError(f"{location} does not exist.")
    content = _parse(location.read(), str(location), loader) or {}
    if not isinstance(content, dict):
        raise ScaledaError(f"{location} must hold lines such as `{example}`.")
    return content


def _parse(text: str | bytes, source: str, loader: _Loader) -> Any:
    try:
        return yaml.load(text, loader)
    except yaml.YAMLError as error:
        raise ScaledaError(f"Cannot read {source} as YAML: {error}") from None


class PretrainedSettings(SettingsRecord):
    """The pretrained parts that a model starts from."""

    embedder: str | tuple[str, ...] | None = None
    """A pretrained network: sentence-transformers for texts, timm for images, or a list of both."""
    prompt: str | None = None
    """What the network reads before each text. By default it is the network's own prompt."""
    finetune: bool = False
    """Whether to train the pretrained networks too. It needs labels, and is slow on a CPU."""
    finetune_epochs: int | None = Field(None, ge=1)
    """The most passes of fine-tuning. By default 1 to 3, and no more than any `epochs` you set."""
    finetune_items: int | None = Field(None, ge=1)
    """The rows in one step of fine-tuning, over all workers. By default 32, or about 4 groups."""
    finetune_learning_rate: float | None = Field(None, gt=0)
    """The peak learning rate of the pretrained networks. By default it suits their size."""
    quantise: bool = False
    """Whether a network of texts runs with 8-bit weights, about twice as fast on a CPU."""
    word_vectors: str | None = None
    """A GloVe or word2vec text file from which the word vectors start."""

    @property
    def embedders(self) -> tuple[str, ...]:
        """The names of the pretrained networks."""
        return (
            (self.embedder,)
            if isinstance(self.embedder, str) and self.embedder
            else tuple(self.embedder or ())
        )


@dataclass(frozen=True)
class Settings:
    """All the settings of one training, grouped by the component that owns them."""

    model: Record
    training: TrainingSettings
    tuning: TuningSettings
    vocabulary: VocabularySettings
    pretrained: PretrainedSettings
    report: ReportSettings

    @classmethod
    def parse(cls, model: ModelSpec, given: dict[str, Any]) -> "Settings":
        """Check a flat mapping of keys. An unknown key or a bad value is refused by name."""
        owners = (
            model.Settings,
            TrainingSettings,
            TuningSettings,
            VocabularySettings,
            PretrainedSettings,
            ReportSettings,
        )
        known = [key for owner in owners for key in owner.model_fields]
        for key in given:
            if key not in known:
                raise ScaledaError(f"There is no setting {key!r}. {suggest(str(key), known)}")
        if given.get("topics") == AUTO_TOPICS:
            given = {key: value for key, value in given.items() if key != "topics"}
        built: list[Any] = [_build(owner, given) for owner in owners]
        return cls(*built)

    @classmethod
    def resolve(cls, model: ModelSpec, stats: DatasetStats, given: dict[str, Any]) -> "Settings":
        """The `given` settings, with defaults that suit the model and the data for the rest."""
        values = _by_size(stats) | model.defaults(stats, _build(model.Settings, given))
        values["batch_items"] = max(values["batch_items"], values.pop("least_batch_items", 0))
        usual, training = _build(TrainingSettings, values), _build(TrainingSettings, values | given)
        factor = max(1, training.batch_items / usual.batch_items) ** values.pop("rate_exponent", 0)
        values |= {name: round(getattr(usual, name) * factor, 6) for name in _RATES} | given
        least_steps = values.pop("least_steps", _LEAST_STEPS)
        if "epochs" not in given:  # small data needs more passes to make enough steps
            steps = math.ceil(stats.items / training.batch_items)
            values["epochs"] = max(training.epochs, math.ceil(least_steps / max(1, steps)))
        # The standard error of an accuracy on the validation groups is at most this.
        judged = max(1, training.validation * (stats.groups_with_labels or stats.groups))
        values.setdefault("tolerance", round(0.5 / math.sqrt(judged), 4))
        values.setdefault("patience", max(training.patience, values["epochs"] // 2))
        return cls.parse(model, values)

    def flat(self) -> dict[str, Any]:
        """Every key and its value, as a model's manifest stores them."""
        parts = (
            self.model,
            self.training,
            self.tuning,
            self.vocabulary,
            self.pretrained,
            self.report,
        )
        return {key: value for part in parts for key, value in part.model_dump(mode="json").items()}


def validation_share(stats: DatasetStats) -> float:
    """The default share of validation groups, which is 0 if too few of them would have labels."""
    judged = stats.groups_with_labels
    share = min(0.1, round(_MOST_VALIDATION / max(1, judged), 6))
    return share if share * judged >= _LEAST_VALIDATION else 0.0


def _by_size(stats: DatasetStats) -> dict[str, Any]:
    per_group = stats.items / max(1, stats.groups)
    groups = min(64 * max(1, stats.groups / 20_000), max(8, stats.groups / 16))
    most = _MOST_WORDS if stats.words_are_items else _MOST_ROWS
    return {
        "validation": validation_share(stats),
        "refit": stats.groups_with_labels < _REFIT_BELOW,
        "batch_items": max(32, min(round(groups * per_group), most)),
    }


def _build(owner: type[_R], given: dict[str, Any]) -> _R:
    try:
        return owner(**{key: value for key, value in given.items() if key in owner.model_fields})
    except ValidationError as error:
        fault = error.errors()[0]
        message = fault["msg"].removeprefix("Value error, ")
        where = f"Setting {fault['loc'][0]}={fault['input']!r}: " if fault["loc"] else ""
        raise ScaledaError(f"{where}{message}.") from None
