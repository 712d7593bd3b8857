"""Starts the node: ros2 launch hoi_perception perception.launch.py image:=/image_raw"""

from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch.events.process import ProcessExited
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

# Left empty, each of these falls to the parameter file, and then to the node's own default.
PARAMETERS = {
    "model": (str, "auto, lite, official, or a weights file"),
    "device": (str, "auto, cpu, cuda or cuda:N"),
    "backend": (str, "auto or torch"),
    "precision": (str, "auto, fp32, bf16 or fp16"),
    "long_side": (int, "The longer side of the network's input, in pixels"),
    "score_threshold": (float, "The lowest score of a detection, from 0 to 1"),
    "use_sim_time": (bool, "Follow /clock"),
}


def fail_with_node(event: ProcessExited, context: LaunchContext) -> None:
    """Launch would otherwise exit with 0 after the node has refused to start."""
    if event.returncode and not context.is_shutdown:
        raise RuntimeError(f"hoi_node ended with exit code {event.returncode}")


def start_node(context: LaunchContext) -> list[Node]:
    given = context.launch_configurations
    files = [given["params_file"]] if given["params_file"] else []
    for file in files:  # Launch would only warn, and the node run with its defaults.
        open(file).close()
    values = {
        name: ParameterValue(LaunchConfiguration(name), value_type=kind)
        for name, (kind, _) in PARAMETERS.items()
        if given[name]
    }
    node = Node(
        package="hoi_perception",
        executable="hoi_node",
        name="hoi_perception",
        namespace=given["namespace"],
        parameters=[*files, values],
        remappings=[("image", given["image"])],
        output="screen",
        on_exit=fail_with_node,
    )
    return [node]


def generate_launch_description() -> LaunchDescription:
    arguments = [
        ("image", "image", "The camera's sensor_msgs/Image topic"),
        ("namespace", "", "The node's namespace"),
        ("params_file", "", "A parameter file, such as a copy of config/perception.yaml"),
        *((name, "", text) for name, (_, text) in PARAMETERS.items()),
    ]
    declared = [DeclareLaunchArgument(name, default_value=d, description=text) for name, d, text in arguments]
    return LaunchDescription([*declared, OpaqueFunction(function=start_node)])
