"""The tokeniser, stop words and the vocabulary."""
