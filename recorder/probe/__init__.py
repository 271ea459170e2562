"""Finds out what unknown publishers send, by listening."""
