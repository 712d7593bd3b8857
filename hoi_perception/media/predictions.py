"""Prediction files: the official demo's JSON, with fields added. docs/detect.md lists them."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from ..graph import SECOND, Entity, Frame, Graph, LinkKind, Role
from .sources import Source
from .video import Video

FORMAT_VERSION = 1
LINK_KEYS = {LinkKind.HAND_OBJECT: "hf", LinkKind.TOOL_TARGET: "fs"}


def graph_record(graph: Graph) -> dict[str, Any]:
    record: dict[str, Any] = {"detections": [_detection(entity) for entity in graph.entities]}
    for kind, key in LINK_KEYS.items():
        record[key] = [
            {"a": link.source, "b": link.target, "prob": round(link.score, 4)}
            | ({} if link.since is None else {"observed": link.observed})
            for link in graph.links
            if link.kind == kind
        ]
    return record


def _detection(entity: Entity) -> dict[str, Any]:
    return {
        "box": [round(value, 3) for value in entity.box],
        "score": round(entity.score, 6),
        "class_id": entity.role.value,
        "class_name": entity.role.label,
    } | ({} if entity.id is None else {"id": entity.id, "observed": entity.observed})


@contextmanager
def predictions_writer(
    path: Path, source: Source, settings: dict[str, Any]
) -> Iterator[Callable[[Frame, Graph], None]]:
    """Yield a function that appends a frame's record. Nothing is held in memory."""
    head = {"format_version": FORMAT_VERSION, **settings, "class_names": [role.label for role in Role]}
    if isinstance(source, Video):
        head |= {"type": "video", "video_path": str(source.path), "fps": source.fps, "frame_stride": 1}
        head["frames"] = []
    else:
        head |= {"type": "image", "input_dir": str(source.files[0].parent), "images": []}
    indices = count()
    tail: dict[str, int] = {}

    with path.open("w", encoding="utf-8") as file:

        def write(frame: Frame, graph: Graph) -> None:
            index, size = next(indices), {"width": graph.width, "height": graph.height}
            record: dict[str, Any] = {"file_name": frame.name, **size}
            if frame.stamp is not None:
                record = {"frame_idx": index, "processed": True, "stamp": frame.stamp / SECOND}
                tail.update(size, num_frames=index + 1)
            file.write((",\n" if index else "\n") + json.dumps(record | graph_record(graph)))

        file.write(json.dumps(head).removesuffix("]}"))  # The last entry, the list, stays open.
        yield write
        file.write("\n]" + "".join(f', "{key}": {value}' for key, value in tail.items()) + "}\n")
