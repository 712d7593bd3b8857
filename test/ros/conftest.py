"""The installed node, in a process of its own, driven over real DDS."""

import pytest

rclpy = pytest.importorskip(
    "rclpy", reason="no ROS 2 is sourced, and its wheels exist only for Linux on x86_64"
)


@pytest.fixture
def rig(tmp_path):
    from rig import Rig

    rclpy.init()
    rig = Rig(tmp_path)
    yield rig
    rig.close()
    rclpy.shutdown()
