"""Turns what a rig sends into timed samples."""
