"""Networks that turn the named inputs of a batch into features for each item."""
