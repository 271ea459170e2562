"""`recorder bridge`: runs LeRobot's teleoperation loop and publishes each step. No other code moves a robot."""
