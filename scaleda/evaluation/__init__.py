"""Measuring a model's answers against labels, and comparing two models."""
