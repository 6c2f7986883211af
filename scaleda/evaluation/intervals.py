"""Confidence intervals for shares of rows that come in groups, such as an author's posts."""

import numpy as np
from scipy import special

from scaleda.arrays.dense import Array

_TAIL = 0.025  # on each side of a 95% interval


def share_intervals(
    shares: Array, rows: Array, squared_sizes: Array, squared_residuals: Array
) -> tuple[Array, Array]:
    """The lower and upper ends of Korn and Graubard's 95% interval for each share.

    It is Clopper and Pearson's interval, for as many independent rows as would give the variance
    that is found between the groups. The rows of a single group, such as one account's, are taken
    as a sample of that group, and so as independent.

    Args:
        shares: The counted rows over all `rows`.
        rows: The sum of the groups' sizes.
        squared_sizes: The sum of the squares of the groups' sizes.
        squared_residuals: The sum over groups of (counted rows - share * size) squared.
    """
    groups = rows**2 / squared_sizes  # Kish's effective number, which is less if sizes differ
    with np.errstate(divide="ignore", invalid="ignore"):
        variance = squared_residuals.clip(0) / rows**2 * groups / (groups - 1)
        # A share of 0 or 1 has no variance to go by, so each group then counts as one row.
        size = np.fmin(np.fmax(shares * (1 - shares) / variance, groups), rows)
        widening = special.stdtrit(np.maximum(groups - 1, 1), _TAIL) / special.stdtrit(
            rows - 1, _TAIL
        )
        size = np.where(groups > 1, size / widening**2, rows)
        hits, misses = shares * size, (1 - shares) * size
        low = special.betaincinv(hits, misses + 1, _TAIL)
        high = special.betaincinv(hits + 1, misses, 1 - _TAIL)
    return np.nan_to_num(low, nan=0), np.nan_to_num(high, nan=1)
