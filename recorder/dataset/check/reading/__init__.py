"""Reads the facts that the checks judge out of the files, and keeps them for the next check."""
