"""`authors` with a tenth of the labels. Each seed labels other authors and titles."""

from benchmarks.harness import AUTHORS, Bench, Table, accuracies, chosen
from benchmarks.peers import svm_on_authors

SHARE = 0.1


def run(bench):
    train, test = bench.frames("authors")
    everyone = bench.shard(train, *AUTHORS)
    new = bench.shard(test, *AUTHORS, "--label", "author_label", "--item-label", "paper_label")
    table = Table("authors, 10% labelled", "Authors", "Titles")
    for seed in bench.seeds:
        labelled, titles = (
            train[chosen(train.author_id, SHARE, seed)],
            train[chosen(train.paper_id, SHARE, seed)],
        )
        groups = ["--group-labels", bench.file(labelled[["author_id", "author_label"]])]
        items = ["--item-labels", bench.file(titles[["paper_id", "paper_label"]])]
        table.add("SVM", *svm_on_authors(labelled, test))
        for row, dataset, labels in (
            ("Logistic LDA, labelled authors alone", bench.shard(labelled, *AUTHORS), groups),
            ("Logistic LDA, with the unlabelled authors", everyone, groups),
            ("Logistic LDA, with 10% of the titles labelled too", everyone, groups + items),
        ):
            model = bench.train("logistic-lda", dataset, seed, *labels)
            table.add(row, *accuracies(bench.evaluate(model, new)))
    table.print()


if __name__ == "__main__":
    run(Bench(__doc__, ["authors"]))
