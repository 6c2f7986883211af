"""The HTML report of a model: its topics, maps, mistakes and reliability."""
