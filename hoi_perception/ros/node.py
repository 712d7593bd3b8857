"""The lifecycle node: images in, graphs out."""

import logging
import signal
import sys
from functools import partial

import rclpy
from rcl_interfaces.msg import SetParametersResult
from rclpy.executors import SingleThreadedExecutor
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn
from rclpy.parameter import Parameter
from rclpy.publisher import Publisher
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import Image

from hoi_perception.msg import HandObjectGraph

from ..detection import Detector
from ..errors import HoiError, first_line
from ..graph import Frame
from ..media.drawing import draw
from ..media.image_messages import decode_image
from ..pipeline import Pipeline
from .camera import CameraSubscription
from .messages import from_time, graph_message, image_message
from .parameters import DETECTOR_DEFAULTS, declare_parameters, detector_settings
from .worker import NewestOnly

NAME = "hoi_perception"
SHALLOW = 5
SPIN_SECONDS = 0.1
SUCCESS, FAILURE = TransitionCallbackReturn.SUCCESS, TransitionCallbackReturn.FAILURE


class PerceptionNode(LifecycleNode):
    """Configuring loads the model, and activating subscribes. Cleanup and deactivation undo just that."""

    def __init__(self) -> None:
        super().__init__(NAME)
        self._pipeline: Pipeline | None = None
        self._running: tuple[CameraSubscription, NewestOnly[Image]] | None = None
        self._last_problem = ""
        declare_parameters(self)
        self.add_on_set_parameters_callback(self._check_change)
        # Only the worker publishes, and it exists only while the node is active.
        self._graphs: Publisher = self.create_publisher(HandObjectGraph, "~/graph", SHALLOW)
        self._debug_images: Publisher = self.create_publisher(Image, "~/debug_image", 1)

    def on_configure(self, state: LifecycleState) -> TransitionCallbackReturn:
        try:
            self._pipeline = Pipeline(Detector.load(**detector_settings(self)))
        except Exception as error:  # rclpy would swallow it without a word.
            self.get_logger().error(first_line(error))
            return FAILURE
        return SUCCESS

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        assert self._pipeline is not None
        self._pipeline.reset()
        worker = NewestOnly(partial(self._process, self._pipeline))
        camera = CameraSubscription(self, "image", worker.offer)
        self._running = camera, worker
        self.get_logger().info(f"Watching {camera.name}, publishing {self._graphs.topic_name}.")
        return SUCCESS

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self.stop()
        return SUCCESS

    def on_cleanup(self, state: LifecycleState) -> TransitionCallbackReturn:
        self.stop()
        self._pipeline = None
        return SUCCESS

    on_shutdown = on_error = on_cleanup

    def stop(self) -> None:
        if self._running is not None:
            (camera, worker), self._running = self._running, None
            worker.stop()
            camera.close()

    def _check_change(self, parameters: list[Parameter]) -> SetParametersResult:
        if self._pipeline is not None and any(
            parameter.name in DETECTOR_DEFAULTS for parameter in parameters
        ):
            return SetParametersResult(
                successful=False, reason="read when configuring; clean the node up first"
            )
        return SetParametersResult(successful=True)

    def _process(self, pipeline: Pipeline, message: Image) -> None:
        try:
            frame = Frame(decode_image(message), from_time(message.header.stamp))
            graph = pipeline.process(frame)
            self._graphs.publish(graph_message(graph, message.header))
            if self._debug_images.get_subscription_count():
                self._debug_images.publish(image_message(draw(frame.rgb, graph), message.header))
        except Exception as error:  # One frame must not end the thread and leave a silent node.
            if (problem := first_line(error)) != self._last_problem:
                self.get_logger().error(f"Skipping frames: {problem}")
                self._last_problem = problem


class ToRosLog(logging.Handler):
    """Sends what the pipeline logs to the node's log."""

    def __init__(self, node: PerceptionNode) -> None:
        super().__init__()
        self._log = node.get_logger()

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            self._log.warning(record.getMessage())
        else:
            self._log.info(record.getMessage())


def main() -> int:
    # rclpy's own handlers would shut the context down under the worker, in the middle of a frame.
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: signals.append(number))
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    try:
        node = PerceptionNode()
    except HoiError as error:
        print(f"hoi_node: {error}", file=sys.stderr)
        return 1
    logger = logging.getLogger(NAME)
    logger.addHandler(ToRosLog(node))
    logger.setLevel(logging.INFO)
    try:
        if node.get_parameter("autostart").value and not (
            node.trigger_configure() == SUCCESS and node.trigger_activate() == SUCCESS
        ):
            return 1
        executor = SingleThreadedExecutor()
        executor.add_node(node)
        while not signals:
            executor.spin_once(SPIN_SECONDS)
        return 0
    finally:
        node.stop()
        node.destroy_node()
        rclpy.shutdown()
