"""Choosing the rows to label next, and finding the labels that are wrong."""
