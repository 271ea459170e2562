"""Renames, drops, chooses, joins and adds columns, by reading a dataset as if it had been recorded that way."""
