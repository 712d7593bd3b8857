"""Labels as one COCO file that the official code, our trainer and CVAT all read."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hoi_perception.graph import Role

from .labels import LabelledImage
from .readers.coco import FORMAT_VERSION


def write_coco(draft: Path, final: Path, images: Sequence[LabelledImage], **info: str) -> None:
    """Image paths are given from where the file will be, `final`. Annotation ids start at 1."""
    real = {given: given.resolve() for given in {image.root for image in images}}
    root = Path(os.path.commonpath(list(real.values())))
    folders = {given: path.relative_to(root) for given, path in real.items()}
    labelled = frozenset().union(*(image.exhaustive for image in images))
    keeps_ids = all(isinstance(image.id, int) for image in images)
    records: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for number, image in enumerate(images, start=1):
        truth, image_id = image.truth, image.id if keeps_ids else number
        record = {"id": image_id, "file_name": (folders[image.root] / image.name).as_posix()}
        record |= {"width": truth.width, "height": truth.height, "group": image.group}
        exhaustive = (
            None if image.exhaustive == labelled else [role.label for role in sorted(image.exhaustive)]
        )
        optional = {"subset": image.subset or None, "clip": image.clip or None, "frame": image.frame}
        optional |= {"stamp_ns": truth.stamp, "exhaustive": exhaustive}  # type: ignore[dict-item]
        records.append(record | {key: value for key, value in optional.items() if value is not None})
        annotations += _annotations(image, image_id, len(annotations) + 1, "labels" in info)
    content = {
        "info": {
            **info,
            "format_version": FORMAT_VERSION,
            "image_root": os.path.relpath(root, final.resolve().parent),
            "exhaustive": {role.label: role in labelled for role in Role},
        },
        "categories": [{"id": role + 1, "name": role.label} for role in Role],
        "images": records,
        "annotations": annotations,
    }
    draft.write_text(json.dumps(content) + "\n", "utf-8")


def _annotations(
    image: LabelledImage, image_id: object, first_id: int, for_cvat: bool
) -> list[dict[str, Any]]:
    entities, records = image.truth.entities, []
    for index, (role, (left, top, right, bottom)) in enumerate(
        [*((e.role, e.box) for e in entities), *image.ignored]
    ):
        width, height = round(right - left, 9), round(bottom - top, 9)
        targets = [link.target for link in image.truth.links if link.source == index]
        record: dict[str, Any] = {
            "id": first_id + index,
            "image_id": image_id,
            "category_id": role + 1,
            "bbox": [left, top, width, height],
            "area": image.areas[index] if index < len(image.areas) else width * height,
            "iscrowd": int(index >= len(entities)),
            "interaction": first_id + targets[0] if targets else -1,
            "interacts_with": [first_id + target for target in targets],
        }
        if index < len(entities) and entities[index].id is not None:
            record["track_id"] = entities[index].id
        if for_cvat:  # It renumbers annotations, and keeps only their attributes.
            touches = " ".join(str(entities[target].id) for target in targets)
            record |= {
                "segmentation": [],
                "attributes": {"number": str(entities[index].id), "touches": touches},
            }
        records.append(record)
    return records
