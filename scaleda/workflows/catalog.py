"""An INPUT of the form `table:NAME`, which Spark reads from its catalog."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from scaleda.dataset.validation import DateFilter, RowValidator
from scaleda.inputs.columns import Columns
from scaleda.readers.chunk import match_name
from scaleda.records import fingerprint

if TYPE_CHECKING:
    from scaleda.integrations.spark.frames import SelectedColumns

PREFIX = "table:"


@dataclass(frozen=True)
class CatalogTable:
    """A table of Spark's catalog, and how to read it."""

    name: str
    where: str | None
    columns: Columns
    skip_errors: bool = False
    day: DateFilter | None = None

    def present(self, names: list[str]) -> list[str]:
        """The ones among `names` that are columns of the table."""
        from scaleda.integrations.spark import frames

        known = frames.column_names(frames.table(self.name, self.where))
        return [name for name in names if match_name(name, known)]

    def rows(self) -> "SelectedColumns":
        """The columns to read, as a Spark DataFrame."""
        from scaleda.integrations.spark import frames

        reads = RowValidator(self.columns, day=self.day).reads
        return frames.SelectedColumns.of(frames.table(self.name, self.where), reads)

    def fingerprint(self) -> str:
        """A hash of the rows, which are read for it, since a table has no time of change."""
        return fingerprint(self.rows().checksum(), self.columns, self.skip_errors, repr(self.day))
