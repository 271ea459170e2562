"""The life of a take, from the key that starts it to its commit."""
