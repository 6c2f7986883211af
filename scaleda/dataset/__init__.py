"""Sharded datasets: validating rows, writing Arrow shards, and reading them back."""
