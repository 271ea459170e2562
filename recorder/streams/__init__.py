"""From wire messages to timed samples."""
