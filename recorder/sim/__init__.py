"""A simulated robot that publishes what a profile expects."""
