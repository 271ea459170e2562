"""`recorder check`: finds a dataset's faults, tells which trainers can use it, and repairs it."""
