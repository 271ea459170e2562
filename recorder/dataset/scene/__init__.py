"""Compares what the cameras saw in a take with the other takes of its task. It needs no model."""
