"""Prints what each hand holds. With the node running: python3 examples/print_holds.py"""

from contextlib import suppress

import rclpy
from hoi_perception.msg import HandObjectGraph, Link
from rclpy.executors import ExternalShutdownException


def show(graph: HandObjectGraph) -> None:
    objects = {entity.id: entity for entity in graph.objects}
    for link in graph.links:
        if link.kind == Link.HAND_OBJECT and link.observed:
            box = objects[link.target_id].box
            centre = f"({(box.x_min + box.x_max) / 2:.0f}, {(box.y_min + box.y_max) / 2:.0f})"
            print(f"hand {link.source_id} holds object {link.target_id} at pixel {centre}", flush=True)


rclpy.init()
node = rclpy.create_node("print_holds")
node.create_subscription(HandObjectGraph, "hoi_perception/graph", show, 1)
with suppress(KeyboardInterrupt, ExternalShutdownException):
    rclpy.spin(node)
