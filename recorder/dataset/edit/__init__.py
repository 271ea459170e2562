"""Changes a dataset in place."""
