"""Measures how far each camera lags the state, and the state the action, from the motion that they share."""
