"""Makes a new dataset from existing ones: `export` and `merge`."""
