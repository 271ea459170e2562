"""Measurements of speed and scale. See docs/performance.md."""
