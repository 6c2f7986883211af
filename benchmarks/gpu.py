"""Training, scoring and embedding on a GPU, beside the same machine's CPU and beside peers.

It runs on the workload of `benchmarks.scale`, and needs neither Ray, Spark nor MLflow.
"""

import argparse
import tempfile
from collections import Counter
from functools import partial
from importlib.util import find_spec
from unittest import mock

import numpy as np
import pyarrow as pa
import torch

import scaleda
from benchmarks import workload
from benchmarks.harness import Table, race
from scaleda.dataset.label_files import LabelFiles
from scaleda.encoders.pretrained.embedder import Embedder
from scaleda.engine import Engine
from scaleda.inputs.columns import Columns
from scaleda.recipes.plan import make_plan
from scaleda.storage.location import Location
from scaleda.training.distributed import Communicator
from scaleda.training.loop import Trainer
from scaleda.workflows.shard import shard_table

STEPS = 2_560, 32_768, 131_072  # items
MINILM = {"hidden_size": 384, "num_hidden_layers": 6, "intermediate_size": 1536}


def warm_race(contestants):
    """Each one's seconds, after a first run that compiles, caches and uploads."""
    race(contestants, 1)
    return [seconds for seconds, _ in race(contestants).values()]


def training(device, items):
    """Whole epochs, with reading and the optimiser. The bare encoder has its batch ready."""
    ratios = "Times the CPU", "Of the bare encoder, %", "If streamed", "If the updates are compiled"
    table = Table("Training", "Items/s", *ratios, digits=(0, 1, 0, 2, 2))
    for kind, named in workload.COLUMNS.items():
        with tempfile.TemporaryDirectory() as folder:
            rows = pa.concat_tables(workload.tables(kind, items))
            dataset = shard_table(rows, Columns(**named), Location.of(folder))
            for size in (size for size in STEPS if size < items):
                given = {"epochs": 99, "validation": 0, "batch_items": size}
                given["hidden"] = workload.HIDDEN[kind]
                fit = make_plan("logistic-lda", dataset, LabelFiles(), given, Engine()).tuner
                ours, cpu, bare, *others = _epochs(fit.job, device, items)
                speeds = cpu / ours, 100 * bare / ours, *(ours / seconds for seconds in others)
                table.add(f"{kind}, steps of {size:,}", items / ours, *speeds)
    return table


def _epochs(job, device, items):
    comm = Communicator(device)
    trainer, streaming, on_cpu = (
        Trainer(job, comm),
        Trainer(job, comm),
        Trainer(job, Communicator()),
    )
    with mock.patch("scaleda.training.feed.MOST_RESIDENT_BYTES", 0):
        streaming.train_epoch()
    (batch, _), *_ = streaming.steps()
    gradient, steps = (
        comm.ops.full((len(batch.keys), len(trainer.model.topics)), 1),
        items // len(batch.keys),
    )
    update = torch.compile(comm.ops.update_groups, dynamic=True)

    def bare():
        for _ in range(steps):
            logits = trainer.model.encoder(batch, comm.ops.noise(0)).logits
            logits.backward(gradient)
        for parameter in trainer.model.parameters():
            parameter.grad = None
        return float(logits.detach().sum())  # which waits for the GPU

    def compiled():
        with mock.patch.object(comm.ops, "update_groups", update):
            trainer.train_epoch()

    runs = trainer.train_epoch, on_cpu.train_epoch, bare, streaming.train_epoch, compiled
    seconds = warm_race(dict(enumerate(runs)))
    seconds[2] *= items / (steps * len(batch.keys))
    return seconds


def scoring(device, items):
    """`assign` of a table in memory, from raw rows to the tables of scores."""
    table = Table("Scoring", "Rows/s", "Times the CPU", digits=(0, 1))
    for kind, named in workload.COLUMNS.items():
        rows = pa.concat_tables(workload.tables(kind, items))
        model = scaleda.LogisticLDA(tune=False, epochs=1, hidden=workload.HIDDEN[kind])
        with tempfile.TemporaryDirectory() as folder:
            model.fit(rows[: items // 4], **named).save(folder)
            models = scaleda.load(folder).set_params(gpu=device != "cpu"), scaleda.load(folder)
        ours, cpu = warm_race({model: partial(model.assign, rows) for model in models})
        table.add(kind, items / ours, cpu / ours)
    return table


def embedding(device, items, name):
    """Beside sentence-transformers' own `encode`, as it comes and as it can be tuned."""
    from sentence_transformers import SentenceTransformer

    texts = pa.concat_tables(workload.tables("texts", items))["text"].combine_chunks()
    with tempfile.TemporaryDirectory() as folder:
        name = name or _like_minilm(texts, folder)
        embedder, peer = Embedder.fetch(name, "text"), SentenceTransformer(name, device=device)
        tuned = SentenceTransformer(name, device=device).to(torch.bfloat16)
    contestants = {
        "ours": partial(embedder.embed, pa.table({"text_0": texts}), device),
        "theirs": partial(peer.encode, texts.to_pylist()),
        "tuned": partial(tuned.encode, texts.to_pylist(), batch_size=1024),
    }
    ours, *others = warm_race(contestants)
    cosines = (np.stack(contestants["ours"]().tolist()) * contestants["theirs"]()).sum(1)
    columns = "Texts/s", "Times encode", "Times encode in 16 bits, 1,024 at once", "Least cosine"
    table = Table("Embedding", *columns, digits=(0, 1, 1, 4))
    table.add("texts", items / ours, *(seconds / ours for seconds in others), cosines.min())
    return table


def _like_minilm(texts, folder):
    """A network with the shape of all-MiniLM-L6-v2 and random weights, which needs no download."""
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Normalize
    from transformers import BertConfig, BertModel, BertTokenizer

    counts = Counter(" ".join(texts.to_pylist()).lower().split())
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *(word for word, _ in counts.most_common(30_000))]
    BertTokenizer({word: n for n, word in enumerate(words)}).save_pretrained(f"{folder}/bert")
    BertModel(BertConfig(num_attention_heads=12, **MINILM)).save_pretrained(f"{folder}/bert")
    network = SentenceTransformer(f"{folder}/bert", device="cpu").append(Normalize())
    network.save(folder, create_model_card=False)
    return folder


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="cpu only tries the benchmark itself")
    parser.add_argument("--items", type=int, default=400_000)
    parser.add_argument("--embedder", help="by default, a random network of MiniLM's shape")
    parser.add_argument("--only", nargs="+", default=["training", "scoring", "embedding"])
    options = parser.parse_args()
    if options.device == "cuda" and not torch.cuda.is_available():
        raise SystemExit("There is no GPU, so nothing was measured.")
    name = torch.cuda.get_device_name() if options.device == "cuda" else options.device
    print(f"{name}, {torch.get_num_threads()} CPU threads, PyTorch {torch.__version__}")
    for part in (training, scoring):
        if part.__name__ in options.only:
            part(options.device, options.items).print()
    if "embedding" in options.only and find_spec("sentence_transformers"):
        embedding(options.device, options.items // 10, options.embedder).print()
    elif "embedding" in options.only:
        print("Embedding was not measured, since sentence-transformers is not installed.")


if __name__ == "__main__":
    main()
