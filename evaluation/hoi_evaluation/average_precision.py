"""COCO's AP at IoU 0.5."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from hotcoco import COCO, COCOeval

from hoi_perception.graph import Entity, Graph, Role

from .coco import LabelledImage

MAX_DETECTIONS = 1000


def ap50_by_role(images: Sequence[LabelledImage], predictions: Sequence[Graph]) -> dict[Role, float]:
    """Score each role on the images that label it exhaustively. A role with no true box is left out."""
    truths, found = [], []
    for number, (image, graph) in enumerate(zip(images, predictions, strict=True), start=1):
        truths += [_record(e, number) for e in image.truth.entities if e.role in image.exhaustive]
        found += [_record(e, number) for e in graph.entities if e.role in image.exhaustive]
    roles = sorted({Role(truth["category_id"]) for truth in truths})
    found = [record for record in found if record["category_id"] in roles]
    if not found:
        return dict.fromkeys(roles, 0.0)

    reference = COCO(
        {
            "images": [
                {"id": number, "width": image.truth.width, "height": image.truth.height}
                for number, image in enumerate(images, start=1)
            ],
            "categories": [{"id": role.value, "name": role.label} for role in roles],
            "annotations": [{"id": number, **truth} for number, truth in enumerate(truths, start=1)],
        }
    )
    evaluation = COCOeval(reference, reference.loadRes(found), "bbox")
    evaluation.params.iouThrs = [0.5]
    evaluation.params.maxDets = [MAX_DETECTIONS]
    evaluation.evaluate()
    evaluation.accumulate()
    assert evaluation.eval is not None
    precision = np.asarray(evaluation.eval["precision"])  # IoU, recall, role, size, limit
    return {role: float(precision[0, :, column, 0, 0].mean()) for column, role in enumerate(roles)}


def _record(entity: Entity, image_id: int) -> dict[str, Any]:
    left, top, right, bottom = entity.box
    return {
        "image_id": image_id,
        "category_id": entity.role.value,
        "bbox": [left, top, right - left, bottom - top],
        "area": (right - left) * (bottom - top),
        "score": entity.score,
        "iscrowd": 0,
    }
