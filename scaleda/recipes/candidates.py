"""The candidates of a training: each one's settings, vocabulary and data, ready for tuning."""

from dataclasses import dataclass, field, replace
from typing import Any

from scaleda.batching.featuriser import Featuriser
from scaleda.batching.source import DataSource
from scaleda.dataset.dataset import Dataset
from scaleda.dataset.label_files import LabelFiles
from scaleda.dataset.stats import DatasetStats
from scaleda.dataset.word_counts import build_vocabulary, without_boilerplate
from scaleda.encoders.ngrams import most_ngrams
from scaleda.models import model_spec
from scaleda.models.base import ModelSpec
from scaleda.readers.word_vectors import read_word_vectors
from scaleda.recipes.settings import Settings
from scaleda.records import fingerprint
from scaleda.storage.location import Location
from scaleda.tasks import build_task
from scaleda.text.ngrams import Ngrams
from scaleda.text.vocabulary import Vocabulary
from scaleda.training.folds import sample_shares
from scaleda.training.job import TrainingJob
from scaleda.training.tuning import Candidate


@dataclass(frozen=True)
class CandidateBuilder:
    """Builds candidates on one dataset. Those with equal vocabularies share their data."""

    dataset: Dataset
    files: LabelFiles
    soft_targets: int = 0  # as for the `Featuriser`
    _sources: dict[str, DataSource] = field(default_factory=dict)

    def build(
        self, model: str, stats: DatasetStats, choices: dict[str, Any], given: dict[str, Any]
    ) -> Candidate:
        """The candidate that has these `choices`, as far as the user has not `given` others."""
        spec = model_spec(model)
        settings = Settings.resolve(spec, stats, choices | given)
        source = self.source(spec, stats, settings)
        job = TrainingJob(source, spec, settings.model, settings.training)
        kept = 1 - 1 / max(2, settings.tuning.folds)
        labelled, unlabelled = sample_shares(stats)
        sized = Settings.resolve(
            spec, stats.resized(kept * labelled, unlabelled), choices | given | {"validation": 0}
        )
        trial = replace(job, settings=sized.training)
        return Candidate(
            model, {k: v for k, v in choices.items() if k not in given}, settings.flat(), job, trial
        )

    def source(self, spec: ModelSpec, stats: DatasetStats, settings: Settings) -> DataSource:
        """The dataset with the vocabulary and the n-grams that these settings ask for."""
        has_ngrams = getattr(settings.model, "ngrams", False)
        topics = max(len(stats.classes), getattr(settings.model, "topics", None) or 0)
        reads_all = has_ngrams and spec.uses_unlabelled(settings.model, stats)
        key = fingerprint(settings.vocabulary, has_ngrams, reads_all, stats, topics)
        if key not in self._sources:
            source = self._with_vocabulary(self._words(settings, stats), stats, topics)
            if has_ngrams and (words := source.featuriser.vocabulary):
                texts = stats.model_copy(update={"vector_length": 0})  # nothing is embedded yet
                source = self._with_vocabulary(words, texts, topics)
                job = TrainingJob(source, spec, settings.model, settings.training)
                sample = job.sample(job.training(refit=True))
                most = most_ngrams(settings.model, stats)
                ngrams = Ngrams.choose(words.words, words.rows, sample.words, most)
                source = self._with_vocabulary(replace(words, ngrams=ngrams), stats, topics)
            self._sources[key] = source
        return self._sources[key]

    def _words(self, settings: Settings, stats: DatasetStats) -> Vocabulary | None:
        if not self.dataset.manifest.columns.text:
            return None
        vocabulary = build_vocabulary(self.dataset, settings.vocabulary, settings.training.holdout)
        if not stats.groups_with_labels:  # labels show by themselves what a footer is worth
            vocabulary = without_boilerplate(vocabulary, self.dataset)
        if path := settings.pretrained.word_vectors:
            return replace(vocabulary, vectors=read_word_vectors(Location.of(path), vocabulary))
        return vocabulary

    def _with_vocabulary(
        self, vocabulary: Vocabulary | None, stats: DatasetStats, topics: int
    ) -> DataSource:
        if vocabulary:
            sizes = {
                "vocabulary_size": len(vocabulary),
                "stop_words": int(vocabulary.is_stop.sum()),
            }
            if ngrams := vocabulary.ngrams:
                sizes |= {"terms": len(ngrams.parts), "term_parts": len(ngrams.parts.values)}
            stats = stats.model_copy(update=sizes)
        featuriser = Featuriser(vocabulary, stats, build_task(stats), topics, (), self.soft_targets)
        return DataSource(self.dataset, featuriser, self.files)
