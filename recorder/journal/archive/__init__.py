"""A take's messages, kept in `raw/` after its commit. docs/how-to/mend.md describes the file."""
