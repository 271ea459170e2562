"""Shares the scoring among processes or nodes, and keeps their results until the merge."""
