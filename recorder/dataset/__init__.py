"""Reading, checking and editing any LeRobot dataset."""
