"""LeRobot's format: `info.json`, features, file layouts and statistics."""
