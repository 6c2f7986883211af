"""The forms of logistic LDA that tuning compares, as tables of rules.

Of `CANDIDATES`, the first rule that applies gives the list, to which every rule of `POOLED` that
applies adds.
"""

from dataclasses import dataclass

from scaleda.dataset.stats import DatasetStats
from scaleda.models.logistic_lda.defaults import NO_FLAG, background, has_few_labels, reads_words
from scaleda.models.logistic_lda.rules import Choices, Rule
from scaleda.models.spreading.batches import once_spread, spreads_to_items
from scaleda.models.spreading.seeds import MOST_LABELS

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
    def has_few_groups(self) -> bool:
        """Whether there are under 20 groups for each class."""
        return self.stats.groups < 20 * len(self.stats.classes)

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
        is_common = 2 * max(stats.class_counts, default=0) > sum(stats.class_counts)
        return is_common or len(stats.classes) == 2 or background(stats).lower() in NO_FLAG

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
            if r.has_few_groups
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
    forms = _own_forms(request)
    if request.may_choose_pooling:
        forms = forms + [
            form for rule in POOLED if rule.applies(request) for form in rule.value(request)
        ]
    if request.has_few_groups:  # too few to tell candidates apart, so the first one mostly wins
        return sorted(forms, key=lambda form: form.get("group_label") != "joined")
    return forms


def _own_forms(request: Request) -> list[Choices]:
    return next(rule.value(request) for rule in CANDIDATES if rule.applies(request))


def _spreading(request: Request) -> Choices:
    """The likeliest form for data whose every row has a label."""
    stats, given = request.stats, {k: v for k, v in request.given.items() if k != "topics"}
    if spreads_to_items(stats) and stats.has_text and not given.keys() & _OF_WORDS:
        given = {"ngrams": True} | given
    return _own_forms(Request(once_spread(stats, len(stats.classes)), given))[0] | {"spread": True}
