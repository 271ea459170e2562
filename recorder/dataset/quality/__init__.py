"""Measures a take, and says what is poor about it."""
