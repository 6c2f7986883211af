"""Tables in, shards and batches out."""
