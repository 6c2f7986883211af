"""Finding the first topics in a sample with no labels. docs/models.md describes the method."""
