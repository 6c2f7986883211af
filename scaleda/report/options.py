"""What the user may choose of a report."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from scaleda.evaluation.dimensions import Period


@dataclass(frozen=True)
class ReportOptions:
    """The title of a report, and the columns that it gives shares by."""

    title: str
    by: Sequence[str] = ()
    period: Period | None = None
    date_column: str | None = None
    date_format: str | None = None
    most_rows: float = math.inf  # it stops after the shard in which it has read so many
    shows_rows: bool = True  # their texts, pictures and ids

    @property
    def columns(self) -> list[str]:
        """The input's columns that the report needs beside the model's."""
        return list(dict.fromkeys([*self.by, *filter(None, [self.date_column])]))
