"""Topics without labels, beside tomotopy's LDA and k-means. Labels serve only to measure."""

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import normalized_mutual_info_score as nmi

from benchmarks.harness import AUTHORS, BOARDS, NEWS, Bench, Table, features, tokens
from scaleda.arrays.dense import unit_rows
from scaleda.artifact.saved_model import SavedModel
from scaleda.encoders.word_vectors import learn_word_vectors
from scaleda.evaluation.coherence import Cooccurrence, diversity
from scaleda.ops.bags import BagsOfWords
from scaleda.storage.location import Location
from scaleda.topics.top_words import top_words

ALIVE = 0.004  # of the mass
SWEEPS = 500


def gibbs_lda(model, known, new, seed):
    """tomotopy on the model's own tokens and vocabulary, with words ranked by the same rule."""
    import tomotopy

    lda = tomotopy.LDAModel(k=len(model.topics), seed=seed)
    for words in filter(None, tokens(features(model, known)[1].words)):
        lda.add_doc(words)
    lda.train(SWEEPS, workers=1)
    sizes = np.array(lda.get_count_by_topics())
    mass = np.zeros((len(model.vocabulary), lda.k))
    mass[list(map(int, lda.used_vocabs))] = (
        np.transpose([lda.get_topic_word_dist(k) for k in range(lda.k)]) * sizes
    )
    topics = top_words(mass, model.vocabulary)

    rows, batch = features(model, new)
    guesses = np.zeros(len(batch), int)
    mixes, _ = lda.infer([lda.make_doc(words) for words in tokens(batch.words) if words], workers=1)
    guesses[batch.words.lengths > 0] = np.argmax(mixes, 1)
    npmi = Cooccurrence.count(topics, batch.words, model.vocabulary.words).npmi(topics)
    return (
        nmi(rows.label, guesses),
        np.mean(npmi),
        diversity(topics),
        int((sizes / sizes.sum() >= ALIVE).sum()),
    )


def news(bench):
    train, test = bench.frames("20news")
    known, new = bench.shard(train, *NEWS), bench.shard(test, *NEWS, "--label", "label")
    table = Table(
        "20news, K 50, 2,000 words",
        "NMI",
        "NPMI",
        "Diversity",
        "Topics of 0.4% or more",
        digits=(3, 3, 3, 1),
    )
    for seed in bench.seeds:
        for row, name in (("scaleda's LDA", "lda"), ("Logistic LDA", "logistic-lda")):
            folder = bench.train(name, known, seed, "topics=50", "vocabulary_size=2000")
            model, figures = SavedModel.load(Location.of(folder)), bench.evaluate(folder, new)
            alive = sum(topic.size >= ALIVE for topic in model.topics)
            table.add(
                row,
                figures["groups"]["nmi"],
                figures["topics"]["npmi"],
                figures["topics"]["diversity"],
                alive,
            )
        table.add("tomotopy's LDA", *gibbs_lda(model, known, new, seed))
    table.print()


def k_means(model, known, new, seed):
    """NMI of groups and of items, by k-means of the items and by k-means of the groups' means."""
    (_, train), (truth, test) = features(model, known), features(model, new)
    rows = [train.vectors, test.vectors]
    if vocabulary := model.vocabulary:  # the vectors that logistic LDA starts from
        words = learn_word_vectors(train, vocabulary, model.network.settings.word_dimensions, seed)
        bags = [BagsOfWords.of(batch.words) for batch in (train, test)]
        rows = [bag.matrix(bag.tfidf(vocabulary.idf), len(vocabulary)) @ words for bag in bags]
    rows = [unit_rows(x - rows[0].mean(0)) for x in rows]
    means = [
        unit_rows(np.add.reduceat(x, b.offsets[:-1]))
        for x, b in zip(rows, (train, test), strict=True)
    ]
    for name, points in (("k-means of items", rows[0]), ("k-means of groups", means[0])):
        clusters = KMeans(len(model.topics), n_init=4, random_state=seed).fit(points)
        groups = nmi(truth.label.iloc[test.offsets[:-1]], clusters.predict(means[1]))
        yield name, groups, nmi(truth.item_label, clusters.predict(rows[1]))


def grouped(bench, name, columns, topics, label, item_label):
    train, test = bench.frames(name)
    known, new = (
        bench.shard(train, *columns),
        bench.shard(test, *columns, "--label", label, "--item-label", item_label),
    )
    table = Table(f"{name}, K {topics}", "NMI of groups", "NMI of items", digits=3)
    for seed in bench.seeds:
        folder = bench.train("logistic-lda", known, seed, f"topics={topics}")
        figures = bench.evaluate(folder, new)
        for row in k_means(SavedModel.load(Location.of(folder)), known, new, seed):
            table.add(*row)
        table.add("Logistic LDA", figures["groups"]["nmi"], figures["items"]["nmi"])
    table.print()


PARTS = {
    "news": news,
    "authors": lambda bench: grouped(bench, "authors", AUTHORS, 50, "author_label", "paper_label"),
    "boards": lambda bench: grouped(bench, "boards", BOARDS, 10, "board_label", "pin_label"),
}

if __name__ == "__main__":
    bench = Bench(__doc__, list(PARTS))
    for part in bench.options.only:
        PARTS[part](bench)
