"""The one training loop, for one process or many."""
