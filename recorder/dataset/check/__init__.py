"""`recorder check`: what is wrong with a dataset, who can train on it, and its repair."""
