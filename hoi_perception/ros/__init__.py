"""The ROS 2 side: a thin adapter around the pipeline, and the only importer of rclpy."""
