"""Between graphs and pictures, and their ROS messages.

Numbers are passed as plain `float` and `int`: rclpy aborts on other types, or sends garbage.
"""

import array
from math import nan

from builtin_interfaces.msg import Time
from geometry_msgs.msg import Point, Vector3
from sensor_msgs.msg import Image
from std_msgs.msg import Header

import hoi_perception.msg as msg

from ..graph import SECOND, Entity, Graph, Link, LinkKind, Rgb, Role


def to_time(stamp: int | None) -> Time:
    sec, nanosec = divmod(stamp or 0, SECOND)
    return Time(sec=sec, nanosec=nanosec)


def from_time(time: Time) -> int:
    return time.sec * SECOND + time.nanosec


def image_message(rgb: Rgb, header: Header) -> Image:
    height, width = rgb.shape[:2]
    data = array.array("B", rgb.tobytes())  # Any other type is checked byte by byte.
    return Image(header=header, height=height, width=width, encoding="rgb8", step=3 * width, data=data)


def graph_message(graph: Graph, header: Header) -> msg.HandObjectGraph:
    """Takes a tracked graph, as links name their ends by id."""
    return msg.HandObjectGraph(
        header=header,
        image_width=graph.width,
        image_height=graph.height,
        model=graph.model,
        epoch=graph.epoch,
        depth_status=msg.HandObjectGraph.DEPTH_OFF,
        hands=[_entity_message(entity) for entity in graph.hands],
        objects=[_entity_message(entity) for entity in graph.objects],
        links=[
            msg.Link(
                source_id=graph.entities[link.source].id,
                target_id=graph.entities[link.target].id,
                kind=int(link.kind),
                score=float(link.score),
                observed=link.observed,
                since=to_time(link.since),
            )
            for link in graph.links
        ],
    )


def _entity_message(entity: Entity) -> msg.Entity:
    x_min, y_min, x_max, y_max = map(float, entity.box)
    nowhere, unknown = Point(x=nan, y=nan, z=nan), Vector3(x=nan, y=nan, z=nan)
    return msg.Entity(
        id=entity.id,
        role=int(entity.role),
        score=float(entity.score),
        box=msg.Box(x_min=x_min, y_min=y_min, x_max=x_max, y_max=y_max),
        observed=entity.observed,
        first_seen=to_time(entity.first_seen),
        last_seen=to_time(entity.last_seen),
        has_3d=False,
        box_3d=msg.Box3D(center=nowhere, size=unknown),
        position=nowhere,
        position_covariance=[nan] * 9,
        velocity=unknown,
        depth_coverage=nan,
    )


def graph_from_message(message: msg.HandObjectGraph) -> Graph:
    entities = tuple(
        Entity(
            Role(e.role),
            (e.box.x_min, e.box.y_min, e.box.x_max, e.box.y_max),
            e.score,
            e.id,
            e.observed,
            from_time(e.first_seen),
            from_time(e.last_seen),
        )
        for e in (*message.hands, *message.objects)
    )
    index = {entity.id: position for position, entity in enumerate(entities)}
    links = tuple(
        Link(
            index[k.source_id], index[k.target_id], LinkKind(k.kind), k.score, k.observed, from_time(k.since)
        )
        for k in message.links
    )
    stamp = from_time(message.header.stamp)
    return Graph(
        message.image_width, message.image_height, entities, links, stamp, message.epoch, message.model
    )
