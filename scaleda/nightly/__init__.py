"""The folder of nightly scores, and the dates that it is organised by."""
