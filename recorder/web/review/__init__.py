"""The page of `recorder review`."""
