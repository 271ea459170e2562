"""The one way to add episodes to a dataset."""
