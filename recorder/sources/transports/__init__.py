"""A transport delivers a source's raw messages."""
