"""Programs that a suite starts and measures, some of them in another environment."""
