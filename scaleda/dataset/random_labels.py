"""Which labelled rows `scaleda label next` drew at random, known with no record of it.

Each row has a place from 0 to 1 that follows from a hash, and the random rows are those with the
lowest places. Rows that were chosen in any other way lie evenly over all places.
"""

import numpy as np
import scipy

from scaleda.arrays.dense import Array
from scaleda.arrays.hashing import uniform

RANDOM_SHARE = 0.5  # of a worksheet's rows
_SALT = 11
_LEAST_EVIDENCE = 20.0  # a log likelihood ratio that even places reach less than once in a million
_FEW_CHOSEN = 0.2  # a share of all labels that moves the figures less than a small sample would


def draw_places(ids: Array) -> Array:
    """The place of each group's key, or of the hash of each item's content, in the random draw."""
    return uniform(ids, _SALT)


def are_random(ids: Array) -> Array:
    """Which of the labelled groups or items with these hashes are a random sample of all."""
    places = np.unique(draw_places(ids))
    if not len(places):
        return np.ones(0, bool)
    shares = np.arange(1, len(places) + 1) / len(places)
    evidence = len(places) * scipy.special.rel_entr([shares, 1 - shares], [places, 1 - places]).sum(
        0
    )
    last = (evidence * (shares > places)).argmax()
    chosen = shares[last] * (1 / RANDOM_SHARE - 1)
    is_clear = evidence[last] >= _LEAST_EVIDENCE and chosen >= _FEW_CHOSEN
    return np.asarray(draw_places(ids) <= (places[last] if is_clear else 1))
