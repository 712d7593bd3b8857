"""Times the node from outside, behind a 30 Hz camera."""

import time
from pathlib import Path

import numpy as np
from ament_index_python.packages import get_package_share_directory
from sensor_msgs.msg import Image

from ..media.graph_messages import from_time
from .harness import harness, stand_in_command
from .messages import MESSAGES, image_message

PERIOD = 1 / 30


def time_node(size: tuple[int, int], model_seconds: float, frames: int, tuned: bool) -> dict[str, float]:
    """A graph's age runs from its image's publication to its own arrival, so it has both transports in it.

    `tuned` gives the camera the large-image profile. Call it in a process that has not used ROS yet.
    """
    profile = (
        Path(get_package_share_directory("hoi_perception"), "config", "large_images.xml") if tuned else None
    )
    message = image_message(np.full((*size[::-1], 3), 128, np.uint8), MESSAGES.header(0, "camera"))
    quiet = "-p", "model:=lite", "-p", "device:=cpu", "--log-level", "error"
    with harness(stand_in_command(model_seconds), *quiet, profile=profile) as rig:
        images = rig.node.create_publisher(Image, "image", 10)

        def play(count: int) -> None:
            began = time.monotonic()
            for index in range(count):
                message.header.stamp = MESSAGES.time(time.time_ns())
                images.publish(message)
                rig.wait(began + (index + 1) * PERIOD - time.monotonic())

        rig.expect("subscribe", images.get_subscription_count)
        play(45)
        start = time.time_ns()
        play(frames)
        end = time.time_ns()
        play(15)  # The last frame of all has no newer one to give way to.
        stamps = [(at, from_time(graph.header.stamp)) for at, graph in rig.answers]
    ages = [(at - stamp) / 1e6 for at, stamp in stamps if start <= stamp < end]
    return {
        "processed_share": len(ages) / frames,
        "median_age_ms": float(np.median(ages)),
        "max_age_ms": max(ages, default=np.nan),
        "age_goal_ms": 1000 * (model_seconds + PERIOD) + 10,
    }
