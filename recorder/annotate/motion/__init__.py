"""The default scorer, which uses only the state and the action."""
