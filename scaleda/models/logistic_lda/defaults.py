"""Logistic LDA's default settings, and the candidates that tuning compares, as tables of rules.

Every rule of `DEFAULTS` that applies adds its settings, over those of the rules above it. Of
`CANDIDATES`, the first rule that applies gives the list, to which `POOLED` adds. The
values were chosen on validation data.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Generic, Literal, TypeVar

from scaleda.dataset.stats import DatasetStats
from scaleda.errors import ScaledaError
from scaleda.models.logistic_lda.checks import (
    check_encoder,
    check_labelled,
    check_named,
    check_pooling,
)
from scaleda.models.logistic_lda.settings import (
    Settings,
    check_topics,
    is_pooled,
    topic_names,
    vocabulary_limit,
)
from scaleda.models.spreading.batches import once_spread, spreads_to_items
from scaleda.models.spreading.seeds import MOST_LABELS

_Case = TypeVar("_Case")
_Value = TypeVar("_Value")
Choices = dict[str, Any]
_NO_FLAG = {"0", "false", "no", "none", "nothing", "ok", "normal", "clean", "other"}


@dataclass(frozen=True)
class Rule(Generic[_Case, _Value]):
    """If it applies to a case, it gives a value or a function of the case that makes one."""

    reason: str
    applies: Callable[[_Case], Any]
    gives: _Value | Callable[[_Case], _Value]

    def value(self, case: _Case) -> _Value:
        """What it gives for a case that it applies to."""
        return self.gives(case) if callable(self.gives) else self.gives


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
    counts = dict(zip(stats.classes, stats.class_counts, strict=True))
    return max(counts, key=lambda name: (name.lower() in _NO_FLAG, counts[name]))


def has_few_labels(stats: DatasetStats) -> bool:
    """Whether so many groups lack a label that there is much to learn from them."""
    return stats.labelled_groups < stats.groups / 2


# N-grams would ignore each of these settings, or give it another meaning.
_OF_WORDS = {
    "weighting",
    "word_dimensions",
    "word_vectors",
    "word_logits",
    "word_learning_rate",
    "hidden",
    "encoder",
}
_OF_UPDATES = set("alpha label_weight iterations loss item_loss gamma balance warm_up".split())
# Whoever sets one of these has chosen another way than spreading to use unlabelled rows.
_OF_UNLABELLED = {"loss", "gamma", "balance", "warm_up", "unlabelled_weight", "seed_words"}
_MOST_SPREAD_CLASSES = 500


@dataclass(frozen=True)
class Request:
    """What the rules of `CANDIDATES` may ask about the data and the settings that were `given`."""

    stats: DatasetStats
    given: Choices

    @property
    def has_more_topics(self) -> bool:
        """Whether more topics were asked for than there are labels."""
        return bool((self.given.get("topics") or 0) > len(self.stats.classes))

    @property
    def is_named(self) -> bool:
        """Whether a taxonomy or the topic `other` makes it judge whole rows."""
        return bool(self.given.get("taxonomy") or self.given.get("other"))

    @property
    def allows_ngrams(self) -> bool:
        """Whether n-grams were asked for, or else fit all the settings that were."""
        has_words = self.given.get("items") == "words" and self.stats.task == "multiclass"
        return bool(
            self.given.get(
                "ngrams", not (has_words or self.given.keys() & (_OF_WORDS | _OF_UPDATES))
            )
        )

    @property
    def is_alone(self) -> bool:
        """Whether each row is a group, and has no label apart from the group's."""
        return self.stats.rows_are_groups and not self.stats.labelled_items

    @property
    def may_choose_pooling(self) -> bool:
        """Whether labelled groups of texts may be read in other ways than by the updates."""
        stats, is_open = (
            self.stats,
            not self.given.keys() & {"group_label", "pooling", "seed_words"},
        )
        is_plain = stats.task and stats.has_text and not (self.has_more_topics or self.is_named)
        return bool(is_open and is_plain and self.allows_ngrams and not stats.rows_are_groups)

    @property
    def may_be_flags(self) -> bool:
        """Whether the labels are tags, or classes of which one may mean "none of the others"."""
        stats = self.stats
        if stats.task != "multiclass":
            return stats.task == "multilabel"
        return background(stats).lower() in _NO_FLAG or 2 * max(stats.class_counts) >= sum(
            stats.class_counts
        )

    @property
    def ngrams(self) -> list[Choices]:
        """With so few passes, the learning rate is the strength of regularisation.

        With `learning_rate=0` no layer mixes the classes, and the model is linear.
        """
        linear = {"learning_rate": 0.0, "label_focus": 0.35, "focus_smoothing": 1.0}
        variants: list[Choices] = {
            "multiclass": [
                {"word_learning_rate": 0.4},
                linear | {"word_learning_rate": 6.0, "margin": 8.0, "word_dropout": 0.3},
            ],
            "multilabel": [{"word_learning_rate": 0.25}, linear | {"word_learning_rate": 3.0}],
            "regression": [
                {"word_learning_rate": 0.06},
                {"word_learning_rate": 0.4, "label_focus": 0.25},
            ],
        }[str(self.stats.task)]
        if self.stats.features:  # which learn through the layer that a linear model lacks
            variants = [variants[0], {"feature_weight": 20.0}, {"feature_weight": 1.5}]
        return [{"ngrams": True} | each for each in [{}, *variants]]


_WORDS: Choices = {"ngrams": False}
_LINEAR: Choices = {"hidden": [], "item_loss": 1.0, "learning_rate": 0.005}
_NGRAMS_AND_VECTORS: Choices = {"ngrams": True, "vector_weight": 6.0}

CANDIDATES: list[Rule[Request, list[Choices]]] = [
    Rule(
        "Labels cannot judge the topics that are discovered or seeded.",
        lambda r: (
            not r.stats.task
            or r.given.get("seed_words")
            or (r.stats.task == "multiclass" and r.has_more_topics)
        ),
        [{}],
    ),
    Rule(
        "On vectors alone, a linear model with weak or strong weight decay may beat a perceptron.",
        lambda r: r.stats.vector_length and not reads_words(r.stats, r.given),
        lambda r: (
            [{}]
            if "encoder" in r.given
            else [{}, _LINEAR | {"weight_decay": 0.1}, _LINEAR | {"weight_decay": 3.0}]
        ),
    ),
    Rule(
        "No one balance between n-grams and vectors wins on all data.",
        lambda r: (
            r.stats.vector_length
            and (
                r.given.get("ngrams")
                or (r.allows_ngrams and (r.is_alone or r.stats.task != "multiclass"))
            )
        ),
        lambda r: [
            {"ngrams": True, "pooling": r.is_alone} | balance
            for balance in (
                {"vector_weight": 6.0},
                {"vector_weight": 12.0, "word_learning_rate": 0.3},
                {"vector_weight": 1.5},
            )
        ],
    ),
    Rule(
        "Beside a text's own embedding, its word vectors would learn the rows by heart first.",
        lambda r: r.stats.vector_length and "text" in r.stats.vector_parts,
        lambda r: (
            [_WORDS | {"vector_weight": 8.0, "dropout": 0.7, "word_dropout": 0.5}]
            + [_NGRAMS_AND_VECTORS] * r.allows_ngrams
        ),
    ),
    Rule(
        "Beside a picture or a vector, either that or the text may say more.",
        lambda r: r.stats.vector_length,
        lambda r: (
            [_WORDS, _WORDS | {"vector_weight": 5.0}] + [_NGRAMS_AND_VECTORS] * r.allows_ngrams
        ),
    ),
    Rule("The user's settings leave one form.", lambda r: not r.allows_ngrams, [{}]),
    Rule(
        "No one balance between n-grams and features wins on all data.",
        lambda r: r.stats.features and r.is_alone,
        lambda r: [{"pooling": True} | each for each in r.ngrams],
    ),
    Rule(
        "The passages of a text are read best as that text.",
        lambda r: r.stats.has_passages and not r.given.keys() & {"group_label", "pooling"},
        lambda r: [{"group_label": "joined"} | each for each in r.ngrams],
    ),
    Rule(
        "The user has chosen how a group is pooled.",
        lambda r: r.given.get("group_label", "main") != "main",
        lambda r: r.ngrams,
    ),
    Rule(
        "Word vectors need many groups of each class to be learned from.",
        lambda r: (
            r.stats.task == "multiclass" and not (r.given.get("ngrams") or r.stats.words_are_items)
        ),
        lambda r: (
            [{"ngrams": True, "item_loss": 2.0, "learning_rate": 0.005}, _WORDS]
            if r.stats.groups < 20 * len(r.stats.classes)
            else [_WORDS, {"ngrams": True}]
        ),
    ),
    Rule(
        "Tags and numbers have no model of single words.",
        lambda r: r.given.get("ngrams") or r.stats.task != "multiclass",
        lambda r: r.ngrams,
    ),
    Rule(
        "In a few epochs on long texts, the start from naive Bayes puts single words ahead.",
        lambda r: r.stats.has_long_texts and r.given.get("epochs") in range(5),
        lambda r: [_WORDS, *r.ngrams],
    ),
    Rule(
        "Single words may win on long texts, and they alone learn from unlabelled ones.",
        lambda r: (r.stats.has_long_texts or has_few_labels(r.stats)) and not r.is_named,
        lambda r: [*r.ngrams, _WORDS],
    ),
    Rule("On short texts, n-grams always win.", lambda r: True, lambda r: r.ngrams),
]


POOLED: list[Rule[Request, list[Choices]]] = [
    Rule(
        "Labelled items also train as they would without groups, so that those never do harm.",
        lambda r: r.stats.items_lead,
        lambda r: [
            {"pooling": True} | each
            for each in ([_NGRAMS_AND_VECTORS] if r.stats.vector_length else r.ngrams)
        ],
    ),
    Rule(
        "A tag, or a class beside one that most groups have, may be there for a single item.",
        lambda r: not r.stats.labelled_items and r.may_be_flags,
        lambda r: [{"group_label": "any"} | each for each in r.ngrams[:1]],
    ),
    Rule(
        "A few labels say more about whole groups than about each of their items.",
        lambda r: (
            not (r.stats.labelled_items or r.stats.vector_length or r.stats.has_passages)
            and r.stats.labelled_groups < 50 * max(2, len(r.stats.classes))
        ),
        lambda r: [{"group_label": "joined"} | each for each in r.ngrams[::2]],
    ),
]


def candidates(stats: DatasetStats, given: Choices) -> list[Choices]:
    """The settings that set each candidate apart, the likeliest to win first.

    Where few rows have labels, one more candidate first spreads those to the other rows.
    """
    request = Request(stats, given)
    if stats.task not in ("multiclass", "multilabel") or given.get("spread") is False:
        return _forms(request)
    if (
        given.get("spread")
        or not stats.groups_with_labels
        or (request.is_named and request.has_more_topics)
    ):
        return [_spreading(request)]
    points = stats.rows if spreads_to_items(stats) else stats.groups
    has_few = max(stats.labelled_groups, stats.labelled_items) <= min(MOST_LABELS, points / 2)
    has_own_way = given.keys() & _OF_UNLABELLED and not request.is_named
    if (
        not has_few
        or len(stats.classes) > _MOST_SPREAD_CLASSES
        or request.has_more_topics
        or has_own_way
    ):
        return _forms(request)
    spreading, forms = _spreading(request), [form | {"spread": False} for form in _forms(request)]
    is_likeliest = stats.task == "multiclass" and (stats.rows_are_groups or spreads_to_items(stats))
    return [spreading, *forms] if is_likeliest else [*forms, spreading]


def _forms(request: Request) -> list[Choices]:
    forms = next(rule.value(request) for rule in CANDIDATES if rule.applies(request))
    if request.may_choose_pooling:
        forms = forms + [
            form for rule in POOLED if rule.applies(request) for form in rule.value(request)
        ]
    return forms


def _spreading(request: Request) -> Choices:
    """The likeliest form for data whose every row has a label."""
    stats, given = request.stats, {k: v for k, v in request.given.items() if k != "topics"}
    if spreads_to_items(stats) and stats.has_text and not given.keys() & _OF_WORDS:
        given = {"ngrams": True} | given
    return _forms(Request(once_spread(stats, len(stats.classes)), given))[0] | {"spread": True}
