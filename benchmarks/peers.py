"""The models that scaleda is compared with."""

from dataclasses import replace

import torch
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.metrics import accuracy_score, f1_score, r2_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import MultiLabelBinarizer, Normalizer
from sklearn.svm import LinearSVC
from torch.nn import functional

from benchmarks.harness import percent
from scaleda.models import model_spec
from scaleda.models.base import weighted_mean
from scaleda.models.logistic_lda.model import LogisticLDA
from scaleda.models.scorer import Inference
from scaleda.models.tam.model import TAM


def svm(train, labels, test):
    """Predictions of LinearSVC on sublinear TF-IDF. Each column has features of its own."""
    columns = [(TfidfVectorizer(sublinear_tf=True, norm=None), name) for name in train]
    pipeline = make_pipeline(make_column_transformer(*columns), Normalizer(), LinearSVC())
    return pipeline.fit(train, labels).predict(test)


class LinearPeer:
    """An SVM on sublinear TF-IDF, one for each tag, or ridge regression, as the `figure` needs.

    With `ngrams` it reads words, word pairs and character 2- to 5-grams, and otherwise only words.
    """

    def __init__(self, figure, ngrams=True):
        self._figure, self._tags = figure, MultiLabelBinarizer()
        features, model = TfidfVectorizer(sublinear_tf=True, min_df=2), LinearSVC()
        if ngrams:
            characters = TfidfVectorizer(
                sublinear_tf=True, analyzer="char_wb", ngram_range=(2, 5), min_df=2
            )
            features = make_union(
                TfidfVectorizer(sublinear_tf=True, ngram_range=(1, 2)), characters
            )
            model = LinearSVC(C=0.5, class_weight="balanced" if figure == "micro_f1" else None)
        model = {"r2": Ridge(), "micro_f1": OneVsRestClassifier(model)}.get(figure, model)
        self._pipeline = make_pipeline(features, model)

    def fit(self, texts, labels):
        self._pipeline.fit(
            texts, self._tags.fit_transform(labels) if self._figure == "micro_f1" else labels
        )
        return self

    def predict(self, texts):
        answers = self._pipeline.predict(texts)
        return self._tags.inverse_transform(answers) if self._figure == "micro_f1" else answers


def measure(figure, truths, answers):
    """Accuracy, micro-F1 of lists of tags, or R², in percent."""
    if figure == "micro_f1":
        encode = MultiLabelBinarizer().fit([*truths, *answers]).transform
        return 100 * f1_score(encode(truths), encode(answers), average="micro")
    return 100 * {"accuracy": accuracy_score, "r2": r2_score}[figure](truths, answers)


def svm_on_authors(train, test):
    """Accuracy on authors, each as one text, and on titles, given their author's prediction."""
    known, new = (
        rows.groupby("author_id").agg(text=("title", " ".join), label=("author_label", "first"))
        for rows in (train, test)
    )
    new["guess"] = svm(known[["text"]], known.label, new[["text"]])
    return percent(new.guess == new.label), percent(
        test.author_id.map(new.guess) == test.paper_label
    )


class PerItemNetwork(LogisticLDA):
    """Logistic LDA's encoder and trainer with no groups: each item learns its group's label."""

    def loss(self, batch, context):
        items = self.encoder(batch, self.ops.noise(context.seed))
        labels = batch.labels[self.ops.owners(batch.offsets, len(items.weights))]
        losses = functional.cross_entropy(items.logits, labels, reduction="none")
        return weighted_mean(losses, items.weights, context)

    def _infer(self, batch, items):
        """A group's answer is the mean of its items' probabilities."""
        probabilities = self.ops.softmax(self.encoder(batch, None).logits)
        ones = self.ops.full(batch.weights.shape, 1)
        pooled = self.ops.segment_sum(probabilities, batch.offsets, ones)
        pooled /= pooled.sum(1)[:, None]
        return Inference(pooled, pooled, probabilities)


class AttentionRNN(TAM):
    """TAM's GRU, head and trainer with one learned query, and no topic model."""

    PARAMETERS = ("query",)

    def __init__(self, settings, shape):
        super().__init__(settings, shape)
        length = settings.topic_dimensions
        self.query = (torch.randn(1, length) / length**0.5).numpy()
        for unused in (self.encoder, self.decoder):
            unused.requires_grad_(False)

    def _sample_topics(self, documents, context):
        return self.ops.full((len(documents.keys), 1), 1), 0

    def _read(self, sequences, t, noise):
        return self.reader(sequences, self.query, torch.ones_like(t[:, :1]), noise)


PER_ITEM = replace(model_spec("logistic-lda"), build=PerItemNetwork)
ATTENTION_RNN = replace(model_spec("tam"), build=AttentionRNN)
