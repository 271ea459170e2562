"""Writes a dataset from other datasets' episodes, for every edit, export, merge and repair."""
