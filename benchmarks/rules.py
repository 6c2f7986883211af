"""What each rule of logistic LDA's defaults is worth: a model with it, beside one without it.

Both learn from a part of the training file, and are judged on the rest. The figure is accuracy,
micro-F1, R² or NMI, times 100.
"""

from functools import cache
from unittest import mock

from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer

import scaleda
from benchmarks.harness import Bench, Table, chosen, timed
from scaleda.models.logistic_lda import defaults

TEXTS, GROUPS = {"text": "text"}, {"text": "text", "group": "group"}
VECTORS = {"vector": "vector", "group": "group"}
NAMES = {
    "rating": "label",
    "title": "text",
    "author_id": "group",
    "author_label": "label",
    "paper_label": "item_label",
}
CASES = {  # data, columns, the share of the groups that keep their label, and settings
    "ngrams": ("huffpost", TEXTS, 1, {}),
    "long": ("movie_reviews", TEXTS, 1, {}),
    "words": ("huffpost", TEXTS, 1, {"ngrams": False}),
    "texts": ("dialogues", GROUPS, 1, {"ngrams": False}),
    "few": ("dialogues", GROUPS, 0.1, {"ngrams": False, "spread": False}),
    "vectors": ("dialogues", VECTORS, 1, {}),
    "documents, no labels": ("stackoverflow", TEXTS, 0, {"topics": 20}),
    "long, no labels": ("20news", TEXTS, 0, {"topics": 20}),
    "authors, no labels": ("authors", GROUPS, 0, {"topics": 50}),
    "authors' vectors, no labels": ("authors", VECTORS, 0, {"topics": 50}),
    "texts, no labels": ("dialogues", GROUPS, 0, {"topics": 20}),
    "items, no labels": ("dialogues", GROUPS, 0, {"topics": 20, "clustering": "items"}),
    "vectors, no labels": ("dialogues", VECTORS, 0, {"topics": 20}),
}


@cache
def frames(bench, name, has_vectors):
    """Vectors are made by LSA, which needs no pretrained network."""
    train, test = (rows.rename(columns=NAMES) for rows in bench.frames(name))
    if not has_vectors:
        return train, test
    words = TfidfVectorizer(sublinear_tf=True).fit(train.text)
    lsa = TruncatedSVD(100, random_state=0).fit(words.transform(train.text))
    return [r.assign(vector=list(lsa.transform(words.transform(r.text)))) for r in (train, test)]


def run(bench, case, seed):
    """The figure, and the seconds of training."""
    name, columns, share, settings = CASES[case]
    train, test = frames(bench, name, "vector" in columns)
    labels = train.label.where(chosen(train[columns.get("group", "text")], share, 0))
    model = scaleda.LogisticLDA(seed=seed, tune=False, **settings)
    named = columns | ({"label": "label"} if share else {})
    seconds, _ = timed(lambda: model.fit(train.assign(label=labels), **named))
    return 100 * model.score(test, test.get("item_label", test.label)), seconds


def watched(rule, used):
    """The same rule, which notes in `used` that it applied."""
    return defaults.Rule(
        rule.reason, lambda f: rule.applies(f) and not used.add(rule.reason), rule.gives
    )


if __name__ == "__main__":
    bench = Bench(__doc__, list(CASES), seeds=2)
    bench.options.validation, rules = True, defaults.DEFAULTS
    wanted = tuple(bench.options.set) or ""  # the first words of the rules to try
    for case in bench.options.only:
        table, used = Table(case, "Figure", "Seconds"), set()
        with mock.patch.object(defaults, "DEFAULTS", [watched(rule, used) for rule in rules]):
            for seed in bench.seeds:
                table.add("With all rules", *run(bench, case, seed))
        for rule in (r for r in rules if r.reason in used and r.reason.startswith(wanted)):
            with mock.patch.object(defaults, "DEFAULTS", [r for r in rules if r is not rule]):
                for seed in bench.seeds:
                    table.add(f"Not: {rule.reason[:50]}", *run(bench, case, seed))
        table.print()
