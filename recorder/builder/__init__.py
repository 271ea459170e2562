"""Builds episodes from messages and marks, in a process of its own."""
