"""Splits the scoring among processes or SLURM nodes, and stores the results as shards until they are merged."""
