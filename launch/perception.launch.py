"""Starts the node: ros2 launch hoi_perception perception.launch.py image:=/image_raw"""

import os
import posixpath
import re
from pathlib import Path

from ament_index_python.packages import get_package_share_directory
from launch import Action, LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, ExecuteProcess, OpaqueFunction, RegisterEventHandler
from launch.event_handlers import OnProcessIO
from launch.events.process import ProcessExited, ProcessIO
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

ARGUMENTS = {
    "image": ("image", "The colour topic, raw or compressed"),
    "depth": ("", "A registered depth topic, raw or compressedDepth. Giving one turns on use_depth"),
    "camera_info": ("", "The colour camera's calibration. By default, camera_info beside the image"),
    "cameras": ("", "Names of several cameras, separated by commas"),
    "namespace": ("", "The node's namespace"),
    "params_file": ("", "A parameter file, such as a copy of config/perception.yaml"),
    "rviz": ("false", "Also start RViz"),
    "rviz_frame": ("", "RViz's fixed frame. By default fixed_frame, or else camera_color_optical_frame"),
    "bag": ("", "A ROS 2 bag to play once the node is ready, on its own clock"),
}
# Left empty, each of these falls to the parameter file, and then to the node's own default.
PARAMETERS = {
    "model": (str, "auto, lite, official, or a weights file"),
    "device": (str, "auto, cpu, cuda or cuda:N"),
    "backend": (str, "auto, torch, compiled, onnx, tensorrt or openvino"),
    "precision": (str, "auto, fp32, bf16, fp16 or int8"),
    "long_side": (int, "The longer side of the network's input, in pixels"),
    "score_threshold": (float, "The lowest score of a detection, from 0 to 1"),
    "use_depth": (bool, "Fill in the 3D fields"),
    "fixed_frame": (str, "A continuous TF frame to measure motion against"),
    "segmenter": (str, "sam2, for cleaner object points"),
    "vision_msgs": (bool, "Also publish vision_msgs detections"),
    "reliability": (str, "Of the inputs: auto, reliable or best_effort"),
    "use_sim_time": (bool, "Follow /clock"),
}
READY = b"Watching "
"""The node logs this when it has subscribed."""


def fail_with_process(event: ProcessExited, context: LaunchContext) -> None:
    """Launch would otherwise exit with 0 after the node has refused to start."""
    if event.returncode and not context.is_shutdown:
        raise RuntimeError(f"{event.process_name} ended with exit code {event.returncode}")


def node(given: dict[str, str]) -> Node:
    files = [os.path.expanduser(given["params_file"])] if given["params_file"] else []
    for file in files:  # Launch would only warn, and the node run with its defaults.
        open(file).close()
    values: dict[str, object] = {}
    if given["depth"]:
        values["use_depth"] = True
    if given["bag"]:
        values["use_sim_time"] = True
    if given["cameras"]:
        if given["depth"] or given["camera_info"] or given["image"] != "image":
            raise ValueError(
                "with cameras, set each one's topics in params_file, and use_depth:=true for depth"
            )
        values["cameras"] = re.findall(r"[^\s,\[\]'\"]+", given["cameras"])
    for name, (kind, _) in PARAMETERS.items():
        if given[name]:
            values[name] = ParameterValue(LaunchConfiguration(name), value_type=kind)
    beside_image = posixpath.join(
        posixpath.dirname(given["image"].removesuffix("/compressed")), "camera_info"
    )
    topics = {
        "image": given["image"],
        "depth": given["depth"],
        "camera_info": given["camera_info"] or beside_image,
    }
    return Node(
        package="hoi_perception",
        executable="hoi_node",
        name="hoi_perception",
        namespace=given["namespace"],
        parameters=[*files, values],
        remappings=[(name, topic) for name, topic in topics.items() if topic],
        output="screen",
        on_exit=fail_with_process,
    )


def rviz(given: dict[str, str]) -> Node:
    layout = Path(get_package_share_directory("hoi_perception"), "config", "perception.rviz")
    frame = given["rviz_frame"] or given["fixed_frame"]
    simulated = bool(given["bag"]) or given["use_sim_time"].lower() == "true"
    return Node(
        package="rviz2",
        executable="rviz2",
        namespace=given["namespace"],
        arguments=["-d", str(layout), *(["-f", frame] if frame else [])],
        parameters=[{"use_sim_time": simulated}],
    )


def replay(bag: str, perception: Node) -> Action:
    """A bag that started with the node would be partly over before the model had loaded."""
    path = Path(bag).expanduser().resolve(strict=True)
    command = ["ros2", "bag", "play", str(path), "--delay", "1", "--disable-keyboard-controls", "--clock"]
    unstarted = [ExecuteProcess(cmd=command, name="bag", output="screen", on_exit=fail_with_process)]

    def start_once(event: ProcessIO) -> Action | None:
        return unstarted.pop() if unstarted and READY in event.text else None

    return RegisterEventHandler(
        OnProcessIO(target_action=perception, on_stdout=start_once, on_stderr=start_once)
    )


def start(context: LaunchContext) -> list[Action]:
    given = context.launch_configurations
    actions: list[Action] = [perception := node(given)]
    if given["bag"]:
        actions.insert(0, replay(given["bag"], perception))
    if given["rviz"].lower() in ("true", "1"):
        actions.append(rviz(given))
    return actions


def generate_launch_description() -> LaunchDescription:
    arguments = ARGUMENTS | {name: ("", text) for name, (_, text) in PARAMETERS.items()}
    declared = [
        DeclareLaunchArgument(name, default_value=default, description=text)
        for name, (default, text) in arguments.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=start)])
