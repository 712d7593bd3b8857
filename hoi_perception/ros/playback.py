"""The demo's ROS side: this process acts as the camera and the subscriber, and the node runs in another."""

import json
import os
import subprocess
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from pathlib import Path

import rclpy
from ament_index_python.packages import get_package_prefix
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from hoi_perception.msg import HandObjectGraph

from ..errors import HoiError
from ..graph import SECOND, Graph, Rgb
from ..media.video import Video
from .isolation import isolate
from .messages import graph_from_message, image_message, to_time

PATIENCE_SECONDS = 180


def node_executable() -> Path:
    return Path(get_package_prefix("hoi_perception"), "lib", "hoi_perception", "hoi_node")


@contextmanager
def _node_process(namespace: str, model: str) -> Iterator[subprocess.Popen[bytes]]:
    arguments = ["--ros-args", "-r", f"__ns:={namespace}", "-p", f"model:={json.dumps(model)}"]
    with subprocess.Popen([node_executable(), *arguments]) as process:
        try:
            yield process
        finally:
            process.terminate()


def play_through_node(video: Video, model: str) -> Generator[tuple[int, Rgb, Graph], None, None]:
    """Publish at the clip's own pace. Yield each answered frame's time in the clip, picture and graph."""
    isolate()
    namespace = f"/hoi_demo_{os.getpid()}"
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    node = rclpy.create_node("camera", namespace=namespace)
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    answers: deque[HandObjectGraph] = deque()
    images = node.create_publisher(Image, "image", 1)
    # rclpy inspects a callback's signature, which deque.append lacks.
    node.create_subscription(HandObjectGraph, "hoi_perception/graph", lambda m: answers.append(m), 100)
    sent: deque[tuple[int, Rgb]] = deque()

    def wait(done: Callable[[], bool], seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while True:
            executor.spin_once(min(0.1, max(0, deadline - time.monotonic())))
            if process.poll() is not None:
                raise HoiError(f"the node ended with exit code {process.returncode}")
            if done() or time.monotonic() >= deadline:
                return done()

    def answered() -> Iterator[tuple[int, Rgb, Graph]]:
        while answers:
            graph = graph_from_message(answers.popleft())
            while sent and start + sent[0][0] <= (graph.stamp or 0):
                stamp, rgb = sent.popleft()
                if start + stamp == graph.stamp:
                    yield stamp, rgb, graph

    try:
        with _node_process(namespace, model) as process:
            if not wait(lambda: images.get_subscription_count() > 0, PATIENCE_SECONDS):
                raise HoiError(f"the node did not subscribe within {PATIENCE_SECONDS} s")
            start, began = time.time_ns(), time.monotonic()
            for frame in video:
                stamp = frame.stamp or 0
                wait(lambda: False, began + stamp / SECOND - time.monotonic())
                message = image_message(frame.rgb, Header(stamp=to_time(start + stamp), frame_id="camera"))
                images.publish(message)
                sent.append((stamp, frame.rgb))
                yield from answered()
            # The node always gets to the newest frame, so the last one is answered.
            while sent:
                if not wait(lambda: bool(answers), PATIENCE_SECONDS):
                    raise HoiError(f"the node did not answer within {PATIENCE_SECONDS} s")
                yield from answered()
    finally:
        node.destroy_node()
        rclpy.shutdown()
