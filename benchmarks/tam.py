"""The TAM paper's tables 2 and 3, on our data. Every topic model gets TAM's 2,000 words."""

import time

import numpy as np
from sklearn.decomposition import LatentDirichletAllocation
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import RidgeCV
from sklearn.metrics import accuracy_score, f1_score, r2_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import MultiLabelBinarizer, StandardScaler
from sklearn.svm import LinearSVC

from benchmarks.harness import NEWS, Bench, Table, features, tokens
from scaleda.arrays.bags import BagsOfWords
from scaleda.artifact.saved_model import SavedModel
from scaleda.models import MODELS
from scaleda.storage.location import Location

SETS = {
    "20news": ("label", "accuracy"),
    "movie_reviews": ("rating", "r2"),
    "reuters": ("tags", "micro_f1"),
    "banking77": ("label", "accuracy"),
    "stackoverflow": ("label", "accuracy"),
}
PARTS = [*(f"{name}:50" for name in SETS), "20news:25", "20news:100"]
LDA_PASSES, SWEEPS = 20, 200
SLDA_TAGS = 10  # the commonest; its time grows with every response


class Labels:
    """The training and test labels, and what is fitted to them."""

    def __init__(self, figure, known, new):
        self.figure, self.known, self.new = figure, np.asarray(known), np.asarray(new)
        if figure == "accuracy":
            self.known, self.new = self.known.astype(str), self.new.astype(str)
        if figure == "r2":
            self.known, self.new = self.known.astype(float), self.new.astype(float)
        if figure == "micro_f1":
            binary = MultiLabelBinarizer().fit([*known, *new])
            self.known, self.new = binary.transform(known), binary.transform(new)

    def linear(self, known, new):
        if self.figure == "r2":
            model = RidgeCV([0.1, 0.3, 1, 10, 100], cv=5)
        else:
            model = OneVsRestClassifier(LinearSVC())
        return self.measure(model.fit(known, self.known).predict(new))

    def on_topics(self, known, new):
        """Roots of the shares, standardised, which suits a linear model better than the shares."""
        scaler = StandardScaler().fit(np.sqrt(known))
        return self.linear(*(scaler.transform(np.sqrt(t)) / 4 for t in (known, new)))

    def measure(self, guesses):
        if self.figure == "micro_f1":
            return 100 * f1_score(self.new, guesses, average="micro")
        return 100 * {"accuracy": accuracy_score, "r2": r2_score}[self.figure](self.new, guesses)


def counts(words, size):
    bags = BagsOfWords.of(words)
    return bags.matrix(bags.counts.astype(float), size)


def perplexities(infer, beta, words):
    """The paper's, and document completion, by the protocols of `scaleda evaluate`."""

    def likelihoods(seen, scored):
        return counts(scored, beta.shape[1]).multiply(np.log(infer(seen) @ beta)).sum(1)

    is_scored, filled = words.positions % 2 == 1, words.lengths > 0
    per_word = likelihoods(words, words)[filled] / words.lengths[filled]
    completed = likelihoods(words.filter(~is_scored), words.filter(is_scored))
    return np.exp(-per_word.mean()), np.exp(-completed.sum() / is_scored.sum())


def lda(labels, known, new, size, topics, seed):
    model = LatentDirichletAllocation(topics, max_iter=LDA_PASSES, random_state=seed)
    shares = model.fit_transform(counts(known, size))
    beta = model.components_ / model.components_.sum(1, keepdims=True)

    def infer(words):
        return model.transform(counts(words, size))

    return labels.on_topics(shares, infer(new)), *perplexities(infer, beta, new)


def supervised_lda(labels, known, new, size, topics, seed):
    """tomotopy's, with a linear response for the number, and for each class or tag.

    The answer is a linear model's on its topics.
    """
    import tomotopy

    y = labels.known
    if labels.figure == "micro_f1":
        y = y[:, np.argsort(-y.sum(0), kind="stable")[:SLDA_TAGS]]
    y = y[:, None] == np.unique(y) if labels.figure == "accuracy" else y.reshape(len(y), -1)
    y = (y - y.mean(0)) / np.maximum(y.std(), 1e-9)
    model = tomotopy.SLDAModel(k=topics, vars="l" * y.shape[1], seed=seed)
    for words, response in zip(tokens(known), y, strict=True):
        if words:
            model.add_doc(words, response.tolist())
    model.train(SWEEPS, workers=1)
    beta = np.full((topics, size), 1e-12)
    beta[:, list(map(int, model.used_vocabs))] = list(map(model.get_topic_word_dist, range(topics)))

    def infer(words):
        shares = np.full((len(words), topics), 1 / topics)
        documents = [model.make_doc(text) for text in tokens(words) if text]
        shares[words.lengths > 0] = model.infer(documents, 30, workers=1)[0]
        return shares

    return labels.on_topics(infer(known), infer(new)), *perplexities(infer, beta, new)


def labelled_lda(labels, known, new, seed):
    """tomotopy's, on all words, with one topic for each class or tag.

    A text's class is its largest topic. Its tags are a linear model's answer on its topics.
    """
    import tomotopy

    model, is_tags = tomotopy.PLDAModel(seed=seed), labels.figure == "micro_f1"
    for words, label in zip(known, labels.known, strict=True):
        if words:
            model.add_doc(words, list(map(str, np.flatnonzero(label) if is_tags else [label])))
    model.train(SWEEPS, workers=1)

    def infer(texts):
        return np.array(
            model.infer([model.make_doc(words or ["-"]) for words in texts], 30, workers=1)[0]
        )

    if is_tags:
        return labels.on_topics(infer(known), infer(new))
    return labels.measure(np.array(list(model.topic_label_dict))[infer(new).argmax(1)])


def run(bench, name, topics):
    (label, figure), (train, test) = SETS[name], bench.frames(name)
    known, new = (bench.shard(rows, *NEWS, "--label", label) for rows in (train, test))
    task = ["task=multiclass"] if figure == "accuracy" else []  # some classes are numbers
    table = Table(f"{name}, K {topics}", figure, "Perplexity", "Completion", "Training, s")
    if topics == 50:
        tfidf = TfidfVectorizer(sublinear_tf=True).fit(train.text)
        texts = tfidf.transform(train.text), tfidf.transform(test.text)
        score = Labels(figure, train[label], test[label]).linear(*texts)
        table.add("Linear model on TF-IDF", score, None, None, None)

    if topics == 50 and figure != "r2":
        split = TfidfVectorizer(stop_words="english").build_analyzer()
        texts = (list(map(split, rows.text)) for rows in (train, test))
        score = labelled_lda(Labels(figure, train[label], test[label]), *texts, 0)
        table.add("tomotopy's labelled LDA", score, None, None, None)

    def timed(model, seed):
        start = time.perf_counter()
        folder = bench.train(model, known, seed, f"topics={topics}", *task * (model != "gsm"))
        seconds, figures = time.perf_counter() - start, bench.evaluate(folder, new)
        both = [figures["topics"][key] for key in ("perplexity", "completion_perplexity")]
        return folder, 100 * figures["groups"].get(figure, 0), both, seconds

    for seed in bench.seeds:
        _, score, both, seconds = timed("tam", seed)
        table.add("TAM", score, *both, seconds)
        if topics == 50:
            _, score, _, seconds = timed("attention-rnn", seed)
            table.add("Attention RNN", score, None, None, seconds)
        folder, _, both, seconds = timed("gsm", seed)
        gsm = SavedModel.load(Location.of(folder))
        rows, batches = zip(*(features(gsm, path) for path in (known, new)), strict=True)
        labels = Labels(figure, *(frame.label for frame in rows))
        shares = [gsm.scorer.infer(batch, False).shares for batch in batches]
        table.add("GSM, linear model", labels.on_topics(*shares), *both, seconds)
        words, size = (
            [gsm.scorer._topic_words(batch.words) for batch in batches],
            len(gsm.scorer.idf),
        )
        peers = {"scikit-learn's LDA": lda, "tomotopy's sLDA": supervised_lda}
        for row, peer in peers.items() if topics == 50 or bench.options.all_peers else ():
            table.add(f"{row}, linear model", *peer(labels, *words, size, topics, seed), None)
    table.print()


if __name__ == "__main__":
    MODELS["attention-rnn"] = "benchmarks.peers:ATTENTION_RNN"
    bench = Bench(__doc__, PARTS, seeds=1, all_peers="also at K 25 and 100, which is slow")
    for part in bench.options.only:
        run(bench, part.partition(":")[0], int(part.partition(":")[2]))
