"""What we store about each episode beside LeRobot's files, and how it is matched to the episode."""
