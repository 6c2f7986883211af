"""Deleting words at random in training. The host does it, since it changes the texts' lengths."""

import numpy as np

from scaleda.arrays.dense import Array
from scaleda.arrays.hashing import splitmix64, uniform
from scaleda.arrays.ragged import Ragged


def delete_words(texts: Ragged, keys: Array, share: float | Array, seed: int) -> Ragged:
    """The texts without a share of their words, which each text's key and the `seed` choose."""
    draws = uniform(np.repeat(splitmix64(keys, seed), texts.lengths), texts.positions)
    return texts.filter(draws >= np.repeat(np.broadcast_to(share, len(texts)), texts.lengths))


def random_shares(keys: Array, mean: float, seed: int) -> Array:
    """A share for each text, between 0 and twice the `mean`."""
    return 2 * mean * uniform(splitmix64(keys, seed), 0)
