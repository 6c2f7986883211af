"""Frozen pretrained networks that turn images or texts into vectors, once for each row."""
