"""Describing topics for people: names, top words, examples and ids that survive retraining."""
