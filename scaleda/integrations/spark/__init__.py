"""Sharding and scoring on Spark."""
