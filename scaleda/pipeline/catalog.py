"""An INPUT of the form `table:NAME`, which Spark reads from its catalog."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from scaleda.data.columns import Columns
from scaleda.data.readers.chunk import match_name
from scaleda.data.rows import Conformer, Day
from scaleda.records import fingerprint

if TYPE_CHECKING:
    from scaleda.engines.spark_frames import Rows

PREFIX = "table:"


@dataclass(frozen=True)
class CatalogTable:
    name: str
    where: str | None
    columns: Columns
    skip_errors: bool = False
    day: Day | None = None

    def present(self, names: list[str]) -> list[str]:
        from scaleda.engines import spark_frames

        known = spark_frames.column_names(spark_frames.table(self.name, self.where))
        return [name for name in names if match_name(name, known)]

    def rows(self) -> "Rows":
        from scaleda.engines import spark_frames

        reads = Conformer(self.columns, day=self.day).reads
        return spark_frames.Rows.of(spark_frames.table(self.name, self.where), reads)

    def fingerprint(self) -> str:
        """A table has no time of its last change, so its rows are read."""
        return fingerprint(self.rows().checksum(), self.columns, self.skip_errors, repr(self.day))
