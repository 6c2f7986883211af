"""Finding the rows that are copies or near copies of others."""
