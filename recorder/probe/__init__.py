"""`recorder probe`: listens to unknown publishers, and reports what they send."""
