"""Chooses takes by what is known of them, and computes their rates. See docs/reference/queries.md."""
