"""ROS 1 bags, rosbag2 and MCAP files, read with no ROS installed."""
