"""Each group's mix of topics in some scores, and questions about it. Shapes: G groups, K topics."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse
import scipy.stats

from scaleda.arrays.dense import Array, contiguous
from scaleda.errors import ScaledaError
from scaleda.inference.scored_rows import ScoredRows
from scaleda.inputs.cells import as_text

_DOUBT = 0.05  # the chance that a group's true share lies below its bound
_PRIOR_ROWS = 5  # of the mix of all groups, which are added to a group's own


@dataclass(frozen=True)
class GroupMixes:
    """How many rows of each group have each topic. Rows without evidence are left out."""

    ids: pa.Array  # (G,)
    counts: scipy.sparse.csr_array  # (G, K)

    @classmethod
    def of(cls, parts: Sequence[tuple[ScoredRows, dict[str, int]]], topics: int) -> Self:
        """Count some scores, each of which comes with the number of each of its topics."""
        total = pa.table(
            {
                "group": pa.array([], pa.large_string()),
                "topic": np.zeros(0, int),
                "rows": np.zeros(0, int),
            }
        )
        for rows, numbers in parts:
            for batch in rows.batches(["group_id", "topic", "status"]):
                places = pc.index_in(
                    as_text(batch["topic"], "topic"), pa.array(numbers, pa.large_string())
                )
                own = [
                    as_text(batch["group_id"], "group_id"),
                    pa.array(numbers.values()).take(places),
                    np.ones(len(places), int),
                ]
                new = pa.table(own, total.column_names).filter(
                    pc.not_equal(batch["status"], "no_evidence")
                )
                summed = (
                    pa.concat_tables([total, new])
                    .group_by(["group", "topic"])
                    .aggregate([("rows", "sum")])
                )
                total = summed.rename_columns({"rows_sum": "rows"})
        groups = contiguous((total := total.sort_by("group"))["group"]).dictionary_encode()
        cells = groups.indices.to_numpy(), total["topic"].to_numpy()
        shape = len(groups.dictionary), topics
        return cls(
            groups.dictionary, scipy.sparse.csr_array((total["rows"].to_numpy(), cells), shape)
        )

    @cached_property
    def rows(self) -> Array:
        """(G,) the size of each group."""
        return np.asarray(self.counts.sum(1))

    def least_shares(self, topic: int) -> Array:
        """(G,) each group's sure share of a topic, which is less for 2 of 2 than for 45 of 50."""
        own = self.counts[:, [topic]].toarray().ravel()
        pairs, places = np.unique([own, self.rows], axis=1, return_inverse=True)
        bounds = scipy.stats.beta.ppf(_DOUBT, pairs[0] + 0.5, pairs[1] - pairs[0] + 0.5)
        return np.where(own > 0, bounds[places.ravel()], 0)

    def position(self, group: str) -> int:
        """The place of the group with this id."""
        if (found := pc.index(self.ids, group).as_py()) < 0:
            raise ScaledaError(f"The scores have no row with evidence of the group {group!r}.")
        return int(found)

    def similarities(self, group: int) -> Array:
        """(G,) from 0 to 1, the Bhattacharyya coefficient of each group's mix with this one's.

        A small group's mix is drawn towards that of all, so it is not alike by mere luck.
        """
        prior = _PRIOR_ROWS * self.counts.sum(0) / self.rows.sum()
        own = np.sqrt(
            (self.counts[[group]].toarray()[0] + prior) / (self.rows[group] + _PRIOR_ROWS)
        )
        extra = self.counts.astype(float)
        extra.data = np.sqrt(extra.data + prior[extra.indices]) - np.sqrt(prior[extra.indices])
        return np.asarray((extra @ own + np.sqrt(prior) @ own) / np.sqrt(self.rows + _PRIOR_ROWS))
