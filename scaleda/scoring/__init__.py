"""Saved models, scoring and metrics."""
