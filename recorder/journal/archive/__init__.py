"""A take's messages, kept in `raw/` after its commit. docs/rebuilding.md describes the file."""
