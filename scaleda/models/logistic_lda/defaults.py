"""Logistic LDA's default settings, as a table of rules.

Every rule that applies adds its settings, over those of the rules above it. The values were chosen
on validation data.
"""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, Literal

from scaleda.dataset.stats import DatasetStats
from scaleda.errors import ScaledaError
from scaleda.models.logistic_lda.checks import (
    check_encoder,
    check_labelled,
    check_named,
    check_pooling,
)
from scaleda.models.logistic_lda.rules import Choices, Rule
from scaleda.models.logistic_lda.settings import (
    Settings,
    check_topics,
    is_pooled,
    topic_names,
    vocabulary_limit,
)
from scaleda.models.spreading.batches import once_spread, spreads_to_items

NO_FLAG = {"0", "false", "no", "none", "nothing", "ok", "normal", "clean", "other"}


@dataclass(frozen=True)
class Form:
    """What the rules of `DEFAULTS` may ask about a training."""

    stats: DatasetStats
    asked: Settings
    topics: int
    items: Literal["words", "texts", "vectors"]
    is_pooled: bool

    @property
    def discovers(self) -> bool:
        """Whether there are topics beyond the labels, which the updates must find."""
        return self.topics > len(self.stats.classes) and not self.is_pooled

    @property
    def examples(self) -> tuple[int, float]:
        """How many labelled examples the loss has, and the items that a step reads for each."""
        stats = self.stats
        if self.is_pooled and stats.items_lead:
            return stats.labelled_items, stats.rows / stats.labelled_items
        return stats.groups_with_labels, stats.items / stats.groups

    @property
    def ngram_groups(self) -> int:
        """The examples in a step, so that 6 epochs make 48 steps."""
        return min(2048, max(1, self.examples[0] // 8))

    @property
    def text_length(self) -> float:
        """The mean number of words that the encoder reads at once."""
        is_joined = self.asked.group_label == "joined"
        return self.stats.words / (self.stats.groups if is_joined else self.stats.rows)


DEFAULTS: list[Rule[Form, Choices]] = [
    Rule(
        "The more topics there are, the fewer of them one group has.",
        lambda form: True,
        lambda form: {"alpha": round(min(1.0, max(0.3, 10 / form.topics)), 2)},
    ),
    Rule(
        "With labels, stop words can tell two classes apart.",
        lambda form: True,
        {"drop_stop_words": False, "items": "rows"},
    ),
    Rule(
        "A document has many words, half of which can be dropped, and its label ties them firmly.",
        lambda form: form.items == "words",
        {"items": "words", "alpha": 0.6, "label_weight": 3.0, "word_dropout": 0.5, "epochs": 5},
    ),
    Rule(
        "A row says enough that it may be taught its group's label, and may overrule its group.",
        lambda form: form.items != "words",
        {"iterations": 4, "item_loss": 0.3, "group_pull": 3.0},
    ),
    Rule(
        "Word vectors would learn short texts by heart, were it not for much dropout.",
        lambda form: form.items == "texts",
        {
            "word_dimensions": 300,
            "word_dropout": 0.3,
            "dropout": 0.5,
            "epochs": 8,
            "word_learning_rate": 0.02,
        },
    ),
    Rule(
        "Vectors were not made for these labels, so a perceptron reshapes them.",
        lambda form: form.items == "vectors",
        {"item_loss": 0.1, "hidden": (256, 128), "dropout": 0.3, "learning_rate": 0.001},
    ),
    Rule(
        "Through a layer that is narrower than the classes, learning hardly starts.",
        lambda form: form.items == "vectors" and len(form.stats.classes) > 128,
        {"hidden": ()},
    ),
    Rule(
        "In a large corpus, a word that stands in one row is noise, and doubles the table.",
        lambda form: (
            form.stats.words > 200_000
            and (not form.stats.task or (form.stats.kind == "text" and form.items == "texts"))
        ),
        {"min_count": 2},
    ),
    Rule(
        "A network over a document's words needs their vectors.",
        lambda form: (
            form.items == "words"
            and (form.asked.hidden or form.asked.encoder or not form.asked.word_logits)
        ),
        {"word_dimensions": 300},
    ),
    Rule(
        "Beside word vectors, which grow in training, a fixed vector must start long to be heard.",
        lambda form: form.items == "texts" and form.stats.vector_length,
        lambda form: {"vector_weight": 6.0 if form.asked.ngrams or not form.stats.task else 15.0},
    ),
    Rule(
        "In larger steps, Adam's usual square root keeps the groups' accuracy but not the items'.",
        lambda form: not form.discovers,
        {"rate_exponent": 1 / 3},
    ),
    Rule(
        "N-grams learn in a few large steps. With this epsilon, rare ones learn as by plain SGD.",
        lambda form: form.asked.ngrams,
        lambda form: {
            "word_dimensions": 0,
            "label_focus": 0.5,
            "word_dropout": 0.1,
            "dropout": 0.0,
            "unlabelled_weight": 0.0,
            "epochs": 6,
            "least_steps": 0,
            "batch_items": max(1, round(form.ngram_groups * form.examples[1])),
            "word_epsilon": 1 / form.ngram_groups,
            "learning_rate": 0.02,
            "word_learning_rate": 2.0,
        },
    ),
    Rule(
        "Without the updates, a margin does for n-grams what it does for an SVM.",
        lambda form: form.asked.ngrams and form.is_pooled,
        lambda form: {
            "multiclass": {"margin": 5.0, "word_learning_rate": 1.0},
            "multilabel": {"margin": 2.0, "word_learning_rate": 0.7},
            "regression": {"word_learning_rate": 0.15},
        }[str(form.stats.task)],
    ),
    Rule(
        "A long text has many rare n-grams, by which it could be learned by heart.",
        lambda form: form.asked.ngrams,
        lambda form: {"focus_smoothing": round(max(1, form.text_length / 20), 1)},
    ),
    Rule(
        "If most groups have no label, they join once the labels have given the topics a start.",
        lambda form: (
            has_few_labels(form.stats)
            and not (form.discovers or form.is_pooled or form.asked.ngrams)
        ),
        lambda form: (
            {"warm_up": 0.3, "gamma": 3.0}
            | {
                "words": {},
                "texts": {"epochs": 16, "learning_rate": 0.006, "word_learning_rate": 0.01},
                "vectors": {"learning_rate": 0.003},
            }[form.items]
        ),
    ),
    Rule(
        "Topics of words collapse into a few, unless each step balances them.",
        lambda form: form.discovers and form.items == "words",
        {
            "alpha": 0.4,
            "balance": 6,
            "iterations": 10,
            "weighting": "log-counts",
            "word_dropout": 0.0,
            "drop_stop_words": True,
            "word_learning_rate": 0.035,
        },
    ),
    Rule(
        "A discovered topic of texts has no label to teach, and no use for stop words.",
        lambda form: form.discovers and form.items == "texts",
        {"item_loss": 0.0, "dropout": 0.3, "drop_stop_words": True, "word_learning_rate": 0.01},
    ),
    Rule(
        "Vectors lie close together, so their topics are pushed apart more strongly.",
        lambda form: form.discovers and form.items == "vectors",
        {"item_loss": 0.0, "gamma": 3.0, "learning_rate": 0.003},
    ),
    Rule(
        "Beside labelled topics, a new one would stay empty.",
        lambda form: form.discovers and form.stats.classes,
        {"gamma": 3.0},
    ),
    Rule(
        "With no labels only the paper's variational loss is left, and groups have few topics.",
        lambda form: not form.stats.task,
        lambda form: {
            "label_weight": 0.0,
            "loss": "variational",
            "alpha": 0.4 if form.items == "words" else 0.3,
        },
    ),
    Rule(
        "Clusters of documents are a good start, which training only adjusts.",
        lambda form: form.asked.clustering == "items" and form.items == "words",
        {"alpha": 0.1, "word_learning_rate": 0.003},
    ),
    Rule(
        "So are clusters of rows, whose sizes training holds.",
        lambda form: form.asked.clustering == "items" and form.items != "words",
        lambda form: (
            {"balance": 3, "least_steps": 100}
            | ({"dropout": 0.0, "learning_rate": 0.0003} if form.items == "texts" else {})
        ),
    ),
    Rule(
        "In a smaller step, balancing would force items into topics that the step lacks.",
        lambda form: form.asked.clustering == "items",
        lambda form: {"least_batch_items": 16 * form.topics},
    ),
    Rule(
        "With no network above it, a word's vector can be its logits, as the clusters give them.",
        lambda form: (
            form.asked.clustering == "items"
            and form.items == "texts"
            and not (form.asked.hidden or form.asked.encoder)
        ),
        lambda form: {"word_dimensions": form.topics},
    ),
    Rule(
        "A group is flagged for one of its items, so most items are of the class that is no flag.",
        lambda form: form.asked.group_label == "any" and form.stats.task == "multiclass",
        lambda form: {"background": background(form.stats)},
    ),
    Rule(
        "A table of words by thousands of topics must fit in memory.",
        lambda form: form.items == "words" and form.asked.word_logits,
        lambda form: vocabulary_limit(form.topics),
    ),
]


def defaults(stats: DatasetStats, asked: Settings) -> Choices:
    """The settings that suit a dataset, given those that the user or a candidate `asked` for."""
    check_named(stats, asked)
    check_pooling(stats, asked)
    if not asked.spread:
        return _apply_rules(stats, asked)
    # Once labels are spread, it is a classifier of all the topics whose every row has a label.
    topics = topic_names(stats, check_topics(stats, asked) if stats.task == "multiclass" else None)
    sample = once_spread(stats, len(topics)).model_copy(update={"classes": topics})
    groups = max(1, min(64, sample.groups // 16))  # in a step
    values = {"batch_items": max(1, round(groups * sample.items / sample.groups))}
    spread = {"unlabelled_weight": 0.0} | ({"item_loss": 1.0} if spreads_to_items(stats) else {})
    return values | _apply_rules(sample, asked) | spread


def _apply_rules(stats: DatasetStats, asked: Settings) -> Choices:
    if (asked.ngrams or asked.other or asked.taxonomy) and "items" not in asked.model_fields_set:
        asked = asked.model_copy(update={"items": "rows"})
    if asked.clustering and (stats.task or asked.seed_words):
        raise ScaledaError("The setting clustering is for data with no labels or seed words.")
    pooled = is_pooled(asked, stats)
    if pooled or asked.ngrams:
        topics = check_labelled(stats, asked)
    else:
        topics = check_topics(stats, asked, asked.seed_words)
    form = Form(
        stats, asked, topics, "words" if stats.words_are_items and not pooled else "texts", pooled
    )
    if stats.vector_length and not reads_words(stats, asked.model_dump(exclude_unset=True)):
        form = replace(form, items="vectors")
    values: Choices = {}
    for rule in DEFAULTS:
        values |= rule.value(form) if rule.applies(form) else {}
    if not asked.ngrams:
        check_encoder(stats, asked, values)
    return values


def reads_words(stats: DatasetStats, given: dict[str, Any]) -> bool:
    """Whether a model of vectors or embeddings also reads the words of its texts.

    The user's own encoder gets a text's embedding alone, if it has one.
    """
    if not stats.has_text or given.get("ngrams") or given.get("word_dimensions") is not None:
        return stats.has_text and bool(given.get("ngrams") or given.get("word_dimensions"))
    is_useful = stats.task or given.get("clustering") == "items"
    return "text" not in stats.vector_parts or bool(is_useful and not given.get("encoder"))


def background(stats: DatasetStats) -> str:
    """The class that says "none of the others": by its name, or else the commonest."""
    counts = Counter(dict(zip(stats.classes, stats.class_counts, strict=False)))
    return max(stats.classes, key=lambda name: (name.lower() in NO_FLAG, counts[name]))


def has_few_labels(stats: DatasetStats) -> bool:
    """Whether so many groups lack a label that there is much to learn from them."""
    return stats.labelled_groups < stats.groups / 2
