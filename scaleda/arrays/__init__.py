"""NumPy and Arrow helpers that every layer uses: ragged lists, stable hashes and lookups."""
