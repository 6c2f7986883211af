"""An epoch of TAM on `20news`, against the same model with every text padded to 500 words."""

import time
from itertools import islice

import numpy as np
import torch
from torch import nn

from benchmarks.harness import NEWS, Bench
from scaleda.dataset.dataset import Dataset
from scaleda.dataset.label_files import LabelFiles
from scaleda.engine import Engine
from scaleda.models.tam.attention import AttentionOutput
from scaleda.recipes.plan import make_plan
from scaleda.storage.location import Location
from scaleda.training.distributed import Communicator
from scaleda.training.loop import Trainer

PADDED, EVERY = 500, 8  # every eighth step of the epoch is timed, both ways


class PaddedReader:
    """The reader's own weights on a (500, G) grid, with PyTorch's GRU and a mask."""

    def __init__(self, reader):
        self.reader = reader
        self.halves = [nn.GRU(reader.gru.input_size, reader.gru.hidden_size) for _ in range(2)]
        for half, weights in zip(self.halves, reader.gru.all_weights, strict=True):
            half.weight_ih_l0, half.weight_hh_l0, half.bias_ih_l0, half.bias_hh_l0 = weights

    def __call__(self, sequences, queries, mix, noise):
        words, lengths = sequences.words, sequences.offsets.diff()
        vectors = noise.dropout(self.reader.vectors(words), words, self.reader._dropout, 0)
        steps, grid = torch.arange(PADDED)[:, None], lengths.new_zeros(PADDED, len(sequences))
        grid.T[(steps < lengths).T] = sequences.entries
        mirror, columns = (lengths - 1 - steps) % PADDED, torch.arange(len(sequences))
        forward = self.halves[0](nn.functional.embedding(grid, vectors))[0]
        backward = self.halves[1](nn.functional.embedding(grid[mirror, columns], vectors))[0]
        h = torch.cat([forward, backward[mirror, columns]], 2)
        is_word = (steps < lengths)[..., None]
        logits = (self.reader.key(h).tanh() @ queries.T).masked_fill(~is_word, -1e30)
        a = logits.softmax(0) * is_word
        alpha = (a * mix).sum(2)
        return AttentionOutput((alpha[..., None] * h).sum(0), a, alpha)


def main(bench):
    dataset = bench.shard(bench.frames("20news")[0], *NEWS, "--label", "label")
    dataset, settings = Dataset.open(Location.of(dataset)), {"max_words": PADDED}
    trainer = Trainer(
        make_plan("tam", dataset, LabelFiles(), settings, Engine()).tuner.job, Communicator()
    )
    readers = trainer.model.reader, PaddedReader(trainer.model.reader)

    def step(batch, reader):
        trainer.model.reader, start = reader, time.perf_counter()
        gradient = trainer.gradient(batch, 0)
        trainer._optimiser.update(gradient, step=1, scale=0)
        return time.perf_counter() - start, float(gradient.loss)

    batches = [batch for batch, _ in islice(trainer.steps(), 0, None, EVERY)]
    print("| Threads | Padded, s an epoch | scaleda, s an epoch | Ratio |\n|---|---|---|---|")
    for threads in (1, 2):
        torch.set_num_threads(threads)
        runs = np.array([[step(b, reader) for reader in readers] for b in batches[:1] + batches])
        np.testing.assert_allclose(runs[:, 0, 1], runs[:, 1, 1], rtol=1e-4)  # the same losses
        fast, slow = EVERY * runs[1:, :, 0].sum(0)
        print(f"| {threads} | {slow:.0f} | {fast:.1f} | {slow / fast:.1f} |")


if __name__ == "__main__":
    main(Bench(__doc__, ["20news"]))
