"""Spreading a few labels, or the names of topics, to the rows that resemble them."""
