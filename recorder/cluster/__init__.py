"""Spreads a job over this computer's cores, or over a SLURM cluster."""
