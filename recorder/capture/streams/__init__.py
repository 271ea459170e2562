"""Checks and dates each message, and watches the health of its stream."""
