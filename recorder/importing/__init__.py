"""`recorder import`: plays recordings through the receiver and the builder that `record` uses."""
