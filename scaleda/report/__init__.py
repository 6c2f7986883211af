"""Topics for people."""
