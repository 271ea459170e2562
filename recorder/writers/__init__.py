"""Video encoding, and the one way to change a dataset."""
