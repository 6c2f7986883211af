"""Tables that keep their old versions' files: Delta is read by its log, and the others refused."""

import re
from collections.abc import Iterable
from urllib.parse import unquote

import pyarrow as pa

from scaleda.errors import ScaledaError
from scaleda.storage.location import Location

Partitions = dict[Location, dict[str, pa.Scalar]]  # the columns that are constant in each file
_LOGS = re.compile(r"(^|/)(_delta_log/|\.hoodie|metadata/[^/]*\.metadata\.json$)")
_SPARK = "Let Spark read it: give table:NAME as the input."


def current_files(folder: Location) -> Partitions:
    """The Parquet files that make up the latest version of a Delta table, with their partitions."""
    try:
        import deltalake
    except ImportError:
        raise ScaledaError(
            f'{folder} is a Delta table. In the checkout of scaleda, run: pip install ".[delta]". '
            f"Or let Spark read it: give table:NAME as the input."
        ) from None
    try:
        table = deltalake.DeltaTable(folder.uri)
        protocol, added = table.protocol(), pa.table(table.get_add_actions(flatten=True))
    except deltalake.exceptions.DeltaError as error:
        raise ScaledaError(f"Cannot read the Delta table {folder}: {error}. {_SPARK}") from None
    is_mapped = table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none"
    if is_mapped or "deletionVectors" in (protocol.reader_features or ()):
        raise ScaledaError(f"{folder} has deletion vectors or mapped columns. {_SPARK}")
    columns = table.metadata().partition_columns
    return {
        folder / unquote(path): {name: added[f"partition.{name}"][row] for name in columns}
        for row, path in enumerate(added["path"].to_pylist())
    }


def refuse_versioned(given: Location, names: Iterable[str]) -> None:
    """Refuse a folder with these file names, if it holds the log of such a table."""
    if any(map(_LOGS.search, names)):
        raise ScaledaError(
            f"{given} belongs to a Delta, Iceberg or Hudi table, whose files include superseded "
            f"rows. For Delta, give the table's own folder. Or let Spark read it: give table:NAME."
        )


def refuse_inside_versioned(files: Iterable[Location]) -> None:
    """A shell's glob, or a path to one partition, names a table's files without its log."""
    for folder in {above_partitions(file.parent) for file in files}:
        logs = [folder / "_delta_log", folder / ".hoodie"]
        logs += [folder.parent / "metadata"] * (folder.name == "data")
        names = [f"{log.name}/{name}" for log in logs for name in log.listing(recursive=False)]
        names += [".hoodie"] * (folder / ".hoodie_partition_metadata").exists()
        refuse_versioned(folder, names)


def above_partitions(folder: Location) -> Location:
    """The folder of the table that a folder such as `key=value` is part of."""
    return above_partitions(folder.parent) if "=" in folder.name else folder
