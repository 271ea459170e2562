"""`recorder bridge`: runs LeRobot's teleoperation loop and publishes it. The only code that moves a robot."""
