"""`DatasetWriter` and its journal, for programs with their own control loop."""
