"""`DIR/.recorder/`: locks, staged files, and the plan that commits them."""
