"""A subscription that gets a camera's frames, whatever QoS it publishes with."""

import time
from collections.abc import Callable

from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription
from sensor_msgs.msg import Image

CHECK_SECONDS = 0.25
SILENT_SECONDS = 5


class CameraSubscription:
    """Reliable whenever every publisher offers it.

    A best-effort subscriber loses most large images, and a reliable one never connects to a
    best-effort camera.
    """

    def __init__(self, node: Node, topic: str, on_image: Callable[[Image], None]) -> None:
        self._node, self._topic, self._on_image = node, topic, on_image
        self.name = node.resolve_topic_name(topic)
        self._heard_at: float | None = time.monotonic()  # None once the silence has been reported
        self._subscription = self._subscribe(ReliabilityPolicy.RELIABLE)
        # Simulated time may stand still.
        self._timer = node.create_timer(
            CHECK_SECONDS, self._check, clock=Clock(clock_type=ClockType.STEADY_TIME)
        )

    def close(self) -> None:
        self._node.destroy_timer(self._timer)
        self._node.destroy_subscription(self._subscription)

    def _subscribe(self, reliability: ReliabilityPolicy) -> Subscription:
        qos = QoSProfile(depth=1, reliability=reliability)
        return self._node.create_subscription(Image, self._topic, self._receive, qos)

    def _receive(self, message: Image) -> None:
        self._heard_at = time.monotonic()
        self._on_image(message)

    def _check(self) -> None:
        publishers = self._node.get_publishers_info_by_topic(self.name)
        offers = {p.qos_profile.reliability for p in publishers if p.topic_type == "sensor_msgs/msg/Image"}
        best_effort = ReliabilityPolicy.BEST_EFFORT
        wanted = best_effort if best_effort in offers else ReliabilityPolicy.RELIABLE
        if offers and wanted != self._subscription.qos_profile.reliability:
            self._node.destroy_subscription(self._subscription)
            self._subscription = self._subscribe(wanted)

        if self._heard_at is not None and time.monotonic() - self._heard_at > SILENT_SECONDS:
            self._heard_at = None
            cause = "it has no publisher"
            if offers:
                cause = "its publisher is silent"
            elif publishers:
                cause = f"it carries {publishers[0].topic_type}, not sensor_msgs/msg/Image"
            self._node.get_logger().warning(f"No image on {self.name} for {SILENT_SECONDS} s: {cause}.")
