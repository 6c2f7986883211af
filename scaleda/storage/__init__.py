"""Files on a disk or an object store, and output folders that are whole or absent."""
