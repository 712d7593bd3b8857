"""Starts a RealSense with depth aligned to colour, and the node on it.

It takes the arguments of perception.launch.py as well, such as rviz:=true.
"""

from pathlib import Path

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

TOPICS = {
    "image": "/camera/camera/color/image_raw",
    "depth": "/camera/camera/aligned_depth_to_color/image_raw",
    "camera_info": "/camera/camera/color/camera_info",
}


def generate_launch_description() -> LaunchDescription:
    serial = DeclareLaunchArgument("serial_no", default_value="", description="Which camera, of several")
    settings = {
        "align_depth.enable": True,
        "enable_sync": True,  # so that colour and depth carry the same stamp
        "enable_infra1": False,
        "enable_infra2": False,
        "serial_no": ParameterValue(LaunchConfiguration("serial_no"), value_type=str),
    }
    camera = Node(
        package="realsense2_camera",
        executable="realsense2_camera_node",
        namespace="/camera",
        name="camera",
        parameters=[settings],
        output="screen",
    )
    perception = PythonLaunchDescriptionSource(str(Path(__file__).with_name("perception.launch.py")))
    return LaunchDescription(
        [serial, camera, IncludeLaunchDescription(perception, launch_arguments=TOPICS.items())]
    )
