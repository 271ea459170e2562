"""Finds each episode's rows and frames in a dataset whose lists may be wrong."""
