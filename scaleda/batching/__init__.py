"""Turning the shards of a dataset into batches of whole groups for a model."""
