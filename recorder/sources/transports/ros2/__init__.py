"""Subscribes to ROS 2 topics through the rclpy of the user."""
