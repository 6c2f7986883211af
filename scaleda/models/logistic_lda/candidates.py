"""The forms of logistic LDA that tuning compares on the user's own labels."""

from typing import Any

from scaleda.dataset.stats import DatasetStats
from scaleda.models.logistic_lda.defaults import has_few_labels, reads_words
from scaleda.models.spreading.batches import once_spread, spreads_to_items
from scaleda.models.spreading.seeds import MOST_LABELS

# N-grams would ignore each of these settings, or give it another meaning.
_OF_WORDS = {"weighting", "word_dimensions", "word_vectors", "word_logits", "word_learning_rate"}
_OF_UPDATES = {
    "alpha",
    "label_weight",
    "iterations",
    "loss",
    "item_loss",
    "gamma",
    "balance",
    "warm_up",
}
_OF_NETWORK = {"hidden", "encoder"}
# Whoever sets one of these has chosen another way to use unlabelled rows.
_OF_UNLABELLED = {"loss", "gamma", "balance", "warm_up", "unlabelled_weight", "seed_words"}
_MOST_SPREAD_CLASSES = 500
_NGRAM_EPOCHS = 5  # that n-grams need on long texts

# What is tried besides the n-gram defaults. With so few passes, the learning rate is the strength
# of regularisation. With `learning_rate=0` no layer mixes the classes, and the model is linear.
_LINEAR = {"learning_rate": 0.0, "label_focus": 0.35, "focus_smoothing": 1.0}
_VARIANTS: dict[str, list[dict[str, Any]]] = {
    "multiclass": [
        {"word_learning_rate": 0.4},
        _LINEAR | {"word_learning_rate": 6.0, "margin": 8.0, "word_dropout": 0.3},
    ],
    "multilabel": [{"word_learning_rate": 0.25}, _LINEAR | {"word_learning_rate": 3.0}],
    "regression": [{"word_learning_rate": 0.06}, {"word_learning_rate": 0.4, "label_focus": 0.25}],
}
_FEW_GROUPS = {"ngrams": True, "item_loss": 2.0, "learning_rate": 0.005}
_GROUPS_PER_CLASS = 20  # with fewer, word vectors have too little to be learned from
# Beside its own embedding, a text's word vectors would otherwise learn the rows by heart first.
_SAME_TEXT = {"vector_weight": 8.0, "dropout": 0.7, "word_dropout": 0.5}
_BALANCES: list[dict[str, Any]] = [  # between n-grams and vectors
    {"vector_weight": 6.0},
    {"vector_weight": 12.0, "word_learning_rate": 0.3},
    {"vector_weight": 1.5},
]


def candidates(stats: DatasetStats, given: dict[str, Any]) -> list[dict[str, Any]]:
    """The settings that set each candidate apart, the likeliest to win first."""
    if stats.task not in ("multiclass", "multilabel") or given.get("spread") is False:
        return _forms(stats, given)
    has_more = (given.get("topics") or 0) > len(stats.classes)
    is_named = given.get("taxonomy") or given.get("other")
    if given.get("spread") or not stats.groups_with_labels or (is_named and has_more):
        return [_spreading(stats, given)]
    forms, labels = _forms(stats, given), max(stats.labelled_groups, stats.labelled_items)
    points = stats.rows if spreads_to_items(stats) else stats.groups
    has_few = labels <= min(MOST_LABELS, points / 2) and len(stats.classes) <= _MOST_SPREAD_CLASSES
    if not has_few or has_more or (given.keys() & _OF_UNLABELLED and not is_named):
        return forms
    is_likeliest = stats.task == "multiclass" and (stats.rows_are_groups or spreads_to_items(stats))
    spreading, forms = [_spreading(stats, given)], [each | {"spread": False} for each in forms]
    return spreading + forms if is_likeliest else forms + spreading


def _spreading(stats: DatasetStats, given: dict[str, Any]) -> dict[str, Any]:
    """The likeliest form for data whose every row has a label."""
    own = {key: value for key, value in given.items() if key != "topics"}
    if spreads_to_items(stats) and stats.has_text and not own.keys() & (_OF_WORDS | _OF_NETWORK):
        own = {"ngrams": True} | own
    return _forms(once_spread(stats, len(stats.classes)), own)[0] | {"spread": True}


def _forms(stats: DatasetStats, given: dict[str, Any]) -> list[dict[str, Any]]:
    discovers = stats.task == "multiclass" and (given.get("topics") or 0) > len(stats.classes)
    if not stats.task or discovers or given.get("seed_words"):
        return [{}]
    if stats.vector_length and not reads_words(stats, given):
        return [{}] if "encoder" in given else _for_vectors()
    is_fixed = given.keys() & (_OF_WORDS | _OF_UPDATES | _OF_NETWORK) or (
        given.get("items") == "words" and stats.task == "multiclass"
    )
    has_ngrams = given.get("ngrams", not is_fixed)
    if stats.vector_length:
        return _for_words_and_vectors(stats, has_ngrams, bool(given.get("ngrams")))
    if not has_ngrams:
        return [{}]
    ngrams = [{"ngrams": True} | variant for variant in [{}, *_VARIANTS[stats.task]]]
    if given.get("ngrams") or stats.task != "multiclass":
        return ngrams
    if not stats.words_are_items:
        if stats.groups < _GROUPS_PER_CLASS * len(stats.classes):
            return [_FEW_GROUPS, {"ngrams": False}]
        return [{"ngrams": False}, ngrams[0]]
    if stats.has_long_texts and given.get("epochs") in range(_NGRAM_EPOCHS):
        return [{"ngrams": False}, *ngrams]  # naive Bayes gives the words a head start
    words_may_win = stats.has_long_texts or has_few_labels(stats)
    has_rows = given.get("taxonomy") or given.get("other")
    return ngrams + [{"ngrams": False}] * (words_may_win and not has_rows)


def _for_words_and_vectors(
    stats: DatasetStats, may_have_ngrams: bool, must_have_ngrams: bool
) -> list[dict[str, Any]]:
    """Several balances between the two, since neither wins on all data."""
    is_alone = stats.rows_are_groups and not stats.labelled_items
    if must_have_ngrams or (may_have_ngrams and (is_alone or stats.task != "multiclass")):
        return [{"ngrams": True, "pooling": is_alone} | each for each in _BALANCES]
    forms = [_SAME_TEXT] if "text" in stats.vector_parts else [{}, {"vector_weight": 5.0}]
    return [{"ngrams": False} | each for each in forms] + [
        {"ngrams": True} | _BALANCES[0]
    ] * may_have_ngrams


def _for_vectors() -> list[dict[str, Any]]:
    """A perceptron, and linear models with weak and strong weight decay."""
    linear = {"hidden": [], "item_loss": 1.0, "learning_rate": 0.005}
    return [{}, linear | {"weight_decay": 0.1}, linear | {"weight_decay": 3.0}]
