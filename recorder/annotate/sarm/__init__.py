"""The scorer that runs a SARM model."""
