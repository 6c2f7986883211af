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
    name: str
    where: str | None
    columns: Columns
    skip_errors: bool = False
    day: DateFilter | None = None

    def present(self, names: list[str]) -> list[str]:
        from scaleda.integrations.spark import frames

        known = frames.column_names(frames.table(self.name, self.where))
        return [name for name in names if match_name(name, known)]

    def rows(self) -> "SelectedColumns":
        from scaleda.integrations.spark import frames

        reads = RowValidator(self.columns, day=self.day).reads
        return frames.SelectedColumns.of(frames.table(self.name, self.where), reads)

    def fingerprint(self) -> str:
        """A table has no time of its last change, so its rows are read."""
        return fingerprint(self.rows().checksum(), self.columns, self.skip_errors, repr(self.day))
