"""Thin adapters: the only importers of pyspark and ray."""
