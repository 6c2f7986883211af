"""Finding the subjects that are new in some rows, or that have surged."""
