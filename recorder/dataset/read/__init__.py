"""Reads any LeRobot dataset."""
