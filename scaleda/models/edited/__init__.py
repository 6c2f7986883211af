"""A trained model whose topics were merged, split or dropped afterwards."""
