"""What the offline packages add, found through entry points so that nothing here imports them."""

from importlib.metadata import EntryPoint, distributions


def plugins(kind: str) -> dict[str, EntryPoint]:
    # Not entry_points(): it takes one distribution per name, and a ROS build's empty one hides pip's.
    group = f"hoi_perception.{kind}"
    return {
        point.name: point for found in distributions() for point in found.entry_points.select(group=group)
    }
