"""The simulated arm, its motion and its images."""
