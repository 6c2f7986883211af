"""Supervised logistic LDA with default settings, beside a linear SVM."""

from benchmarks.harness import AUTHORS, Bench, Table, accuracies, percent
from benchmarks.peers import svm, svm_on_authors


def news(bench):
    train, test = bench.frames("20news")
    table = Table("20news", "Accuracy")
    texts = ["subject", "text"]  # the best of the SVMs: subject words also count as body words
    guesses = svm(train[texts], train.label, test[texts])
    table.add("SVM, subject and whole text", percent(guesses == test.label))
    for name, texts in (("text", ["text"]), ("subject and body", ["subject", "body"])):
        columns = ["--id", "doc_id", *(word for text in texts for word in ("--text", text))]
        guesses = svm(train[texts], train.label, test[texts])
        table.add(f"SVM, {name}", percent(guesses == test.label))
        known, new = (bench.shard(rows, *columns, "--label", "label") for rows in (train, test))
        for seed in bench.seeds:
            figures = bench.evaluate(bench.train("logistic-lda", known, seed, "ngrams=false"), new)
            table.add(f"Logistic LDA, {name}", 100 * figures["groups"]["accuracy"])
    table.print()


def authors(bench):
    train, test = bench.frames("authors")
    table = Table("authors", "Authors", "Titles", "Titles, copying the author")
    authors, titles = svm_on_authors(train, test)
    table.add("SVM", authors, None, titles)
    known = bench.shard(train, *AUTHORS, "--label", "author_label")
    new = bench.shard(test, *AUTHORS, "--label", "author_label", "--item-label", "paper_label")
    for name, workers in (("1 worker", 1), ("2 workers", 2)):
        for seed in bench.seeds:
            model = bench.train("logistic-lda", known, seed, "--workers", workers)
            copied = test.author_id.map(bench.score(model, new)[1].label) == test.paper_label
            table.add(
                f"Logistic LDA, {name}", *accuracies(bench.evaluate(model, new)), percent(copied)
            )
    table.print()


if __name__ == "__main__":
    bench = Bench(__doc__, ["news", "authors"])
    for part in bench.options.only:
        {"news": news, "authors": authors}[part](bench)
