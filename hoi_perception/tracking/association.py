"""Which detection continues which track."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from ..boxes import pairwise_iou, xyxy_to_cxcywh
from ..graph import Graph, Role
from .tracks import Track

SAME_OBJECT_IOU = 0.7
REACH, REACH_PER_SECOND, MAX_REACH = 0.6, 3.0, 2.0  # in box sizes
MAX_SIZE_RATIO = 3.0
SHOWN_BONUS = 0.5


def representatives(graph: Graph) -> list[int]:
    """For each detection, the one that stands for it. The model may give one object both roles."""
    boxes, entities = graph.boxes(), graph.entities
    same = pairwise_iou(boxes, boxes) > SAME_OBJECT_IOU
    stands_for = list(range(len(entities)))
    kept: list[int] = []
    objects = [index for index, entity in enumerate(entities) if entity.role != Role.HAND]
    for index in sorted(objects, key=lambda index: -entities[index].score):
        twins = (
            other for other in kept if same[index, other] and entities[other].role != entities[index].role
        )
        stands_for[index] = next(twins, index)
        if stands_for[index] == index:
            kept.append(index)
    return stands_for


def associate(tracks: Sequence[Track], graph: Graph, indices: Sequence[int], now: float) -> dict[int, Track]:
    """Match the detections at `indices` to tracks, never a hand to an object.

    Distance counts as well as overlap, because at low frame rates a box moves clear of its last place.
    """
    if not tracks or not indices:
        return {}
    unseen = np.array([now - track.seen_at for track in tracks])
    expected = np.array([track.box.predict(age) for track, age in zip(tracks, unseen, strict=True)])
    found = graph.boxes()[indices]
    a, b = xyxy_to_cxcywh(expected)[:, None], xyxy_to_cxcywh(found)[None]
    a_size, b_size = a[..., 2:].mean(-1).clip(min=1), b[..., 2:].mean(-1).clip(min=1)
    distance = np.linalg.norm(a[..., :2] - b[..., :2], axis=-1) / np.sqrt(a_size * b_size)
    nearness = 1 - distance / np.minimum(REACH + REACH_PER_SECOND * unseen, MAX_REACH)[:, None]
    likeness = 1 - np.abs(np.log(a_size / b_size)) / np.log(MAX_SIZE_RATIO)

    hand_tracks = np.array([track.role == Role.HAND for track in tracks])
    hands = np.array([graph.entities[index].role == Role.HAND for index in indices])
    allowed = (hand_tracks[:, None] == hands) & (nearness > 0) & (likeness > 0)
    shown = np.array([track.id is not None for track in tracks])
    fit = allowed * (pairwise_iou(expected, found) + nearness * likeness + SHOWN_BONUS * shown[:, None])
    pairs = zip(*linear_sum_assignment(fit, maximize=True), strict=True)
    return {indices[column]: tracks[row] for row, column in pairs if allowed[row, column]}
