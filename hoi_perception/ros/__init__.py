"""The ROS 2 side: a thin adapter around the pipeline, and the only importer of rclpy."""

from importlib.util import find_spec


def has_ros() -> bool:
    """Whether ROS 2 is sourced and our messages are built."""
    return bool(find_spec("rclpy") and find_spec("hoi_perception.msg"))
