"""Scoring rows with a trained model, and writing the scores to files."""
