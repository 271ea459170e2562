"""Files that other tools recorded, read as the messages of sources."""
