"""Decodes ROS 2 messages without ROS, whether they come from a live topic or from a file."""
