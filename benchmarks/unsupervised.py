"""Topics without labels, beside tomotopy, k-means and BERTopic. Labels serve only to measure."""

from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.metrics import normalized_mutual_info_score as nmi

from benchmarks.harness import AUTHORS, BOARDS, NEWS, Bench, Table, features, timed, tokens
from benchmarks.pretrained import ENGLISH
from scaleda.arrays.bags import BagsOfWords
from scaleda.arrays.dense import unit_rows
from scaleda.artifact.saved_model import SavedModel
from scaleda.encoders.word_vectors import learn_word_vectors
from scaleda.evaluation.coherence import Cooccurrence, diversity
from scaleda.storage.location import Location
from scaleda.topics.top_words import top_words

ALIVE = 0.004  # of the mass
SWEEPS = 500
SHORT = "banking77", "clinc150", "stackoverflow", "huffpost"
TWEETS = "--text text --group account --id tweet_id".split()
UNEVEN = 0.6, 0.25, 0.1, 0.05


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
        words = learn_word_vectors(train, vocabulary, model.scorer.settings.word_dimensions, seed)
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


def in_scope(bench, name):
    """The training and the test rows that have a class, and their datasets."""
    train, test = (rows.dropna(subset="label") for rows in bench.frames(name))
    return train, test, bench.shard(train, *NEWS), bench.shard(test, *NEWS, "--label", "label")


def short_texts(bench):
    table = Table("As many topics as classes", "NMI", "Training, s", digits=(3, 0))
    for name, seed in product(SHORT, bench.seeds):
        train, _, known, new = in_scope(bench, name)
        topics = f"topics={train.label.nunique()}"
        seconds, folder = timed(partial(bench.train, "logistic-lda", known, seed, topics))
        table.add(name, bench.evaluate(folder, new)["groups"]["nmi"], seconds)
    table.print()


def bertopic(texts, vectors, topics, seed):
    """BERTopic's defaults with a seed, reduced to as many topics besides its outliers."""
    from bertopic import BERTopic
    from umap import UMAP

    umap = UMAP(n_neighbors=15, n_components=5, min_dist=0, metric="cosine", random_state=seed)
    return BERTopic(umap_model=umap, nr_topics=topics + 1).fit(texts, vectors)


def embedded(bench):
    """Both get the same embeddings, which are computed before the clock starts."""
    table = Table("With embeddings", "NMI", "Training, s", digits=(3, 0))
    for name in SHORT:
        train, test, known, new = in_scope(bench, name)
        count = train.label.nunique()
        settings = f"topics={count}", f"embedder={ENGLISH}"
        first = bench.train("logistic-lda", known, 0, "topics=2", "epochs=1", settings[1])
        model = SavedModel.load(Location.of(first))
        (rows, batch), (truth, unseen) = features(model, known), features(model, new)
        for seed in bench.seeds:
            seconds, folder = timed(partial(bench.train, "logistic-lda", known, seed, *settings))
            table.add(f"{name}: scaleda", bench.evaluate(folder, new)["groups"]["nmi"], seconds)
            if not (seed and bench.options.one_peer_run):
                texts, others = (
                    frame.set_index(frame.doc_id.astype(str)).text[ids.item_id].tolist()
                    for frame, ids in ((train, rows), (test, truth))
                )
                seconds, peer = timed(partial(bertopic, texts, batch.vectors, count, seed))
                topics, _ = peer.transform(others, unseen.vectors)
                table.add(f"{name}: BERTopic", nmi(truth.label, topics), seconds)
    table.print()


def tweets(bench):
    train, test = bench.frames("tweets")
    known, new = bench.shard(train, *TWEETS), bench.shard(test, *TWEETS)
    figures = "Largest topic, %", "Topics of 0.4% or more", "An account's commonest, %"
    table = Table("tweets, K 30", *figures)
    for seed in bench.seeds:
        folder = bench.train("logistic-lda", known, seed, "topics=30")
        for row, dataset in (("Training accounts", known), ("New accounts", new)):
            items = bench.score(folder, dataset)[0]
            sizes = items.topic.value_counts(normalize=True)
            by_account = items.groupby("group_id").topic.value_counts(normalize=True)
            commonest = by_account.groupby("group_id").max().mean()
            table.add(row, 100 * sizes.max(), int((sizes >= ALIVE).sum()), 100 * commonest)
    table.print()


def uneven(bench):
    """Each seed draws four of a set's commonest classes, and mixes them at uneven shares."""
    table = Table(
        "Sizes found, %", *(f"{share:.0%}" for share in UNEVEN), "NMI", digits=(0,) * 4 + (2,)
    )
    for name, seed in product(("stackoverflow", "20news", "huffpost"), bench.seeds):
        rows = bench.frames(name)[0]
        counts = rows.label.value_counts()[:8].sample(4, random_state=seed).sort_values()[::-1]
        total = (counts / np.array(UNEVEN)).min()
        mixed = pd.concat(
            rows[rows.label == label].sample(int(share * total), random_state=seed)
            for label, share in zip(counts.index, UNEVEN, strict=True)
        )
        dataset = bench.shard(mixed, *NEWS)
        found = bench.score(bench.train("logistic-lda", dataset, seed, "topics=4"), dataset)[-1]
        sizes = np.pad(found.topic.value_counts(normalize=True), (0, 3))[:4]
        table.add(name, *(100 * sizes), nmi(mixed.label, found.topic[mixed.doc_id]))
    table.print()


def number(bench):
    table = Table("topics=auto", "Classes", "Topics")
    for name, seed in product(("20news", "stackoverflow", "banking77"), bench.seeds):
        train, _, known, _ = in_scope(bench, name)
        folder = bench.train("logistic-lda", known, seed, "topics=auto", "epochs=1")
        table.add(name, train.label.nunique(), len(SavedModel.load(Location.of(folder)).topics))
    table.print()


def broad(bench):
    _, test, known, _ = in_scope(bench, "clinc150")
    new, table = bench.shard(test, *NEWS, "--label", "parent"), Table("Ten topics", "NMI", digits=3)
    for seed in bench.seeds:
        folder = bench.train("logistic-lda", known, seed, "topics=10")
        table.add(
            f"`clinc150`'s domains, seed {seed}", bench.evaluate(folder, new)["groups"]["nmi"]
        )
    table.print()


PARTS = {
    "broad": broad,
    "short": short_texts,
    "embedded": embedded,
    "tweets": tweets,
    "uneven": uneven,
    "number": number,
    "news": news,
    "authors": lambda bench: grouped(bench, "authors", AUTHORS, 50, "author_label", "paper_label"),
    "boards": lambda bench: grouped(bench, "boards", BOARDS, 10, "board_label", "pin_label"),
}

if __name__ == "__main__":
    bench = Bench(__doc__, list(PARTS), one_peer_run="run BERTopic with the first seed alone")
    for part in bench.options.only:
        PARTS[part](bench)
