"""Tubes, runs of boxes over consecutive frames, and their linking as ACT and MOC do it.

That protocol counts pixels inclusively: a box from 3 to 5 is 3 wide.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hoi_perception.boxes import pairwise_iou

Floats = NDArray[np.float64]

SOFT_NMS_IOU, BOXES_PER_FRAME = 0.6, 10
LINK_IOU, MIN_SCORE, MIN_FRAMES = 0.5, 0.005, 15
TUBE_NMS_OVERLAP = 0.3


@dataclass(frozen=True)
class Tube:
    first_frame: int
    boxes: Floats
    score: float = 1.0

    @property
    def end(self) -> int:
        return self.first_frame + len(self.boxes)

    def overlap(self, other: "Tube") -> float:
        """The share of frames in common, times the mean IoU in those."""
        start, end = max(self.first_frame, other.first_frame), min(self.end, other.end)
        if start >= end:
            return 0.0
        a, b = (t.boxes[start - t.first_frame : end - t.first_frame, None] for t in (self, other))
        span = max(self.end, other.end) - min(self.first_frame, other.first_frame)
        return float(_inclusive_iou(a, b).sum()) / span


def _inclusive_iou(a: Floats, b: Floats) -> Floats:
    grow = np.array([0, 0, 1, 1])
    return pairwise_iou(a + grow, b + grow)


def _soft_suppress(detections: Floats) -> Floats:
    iou, scores = _inclusive_iou(detections[:, :4], detections[:, :4]), detections[:, 4].copy()
    queue = np.argsort(-scores, kind="stable")
    while len(queue) > 1:
        best, queue = queue[0], queue[1:]
        close = iou[best, queue] > SOFT_NMS_IOU
        scores[queue[close]] *= 1 - iou[best, queue[close]]
        queue = queue[~close]
    return np.column_stack([detections[:, :4], scores])[np.argsort(-scores, kind="stable")[:BOXES_PER_FRAME]]


def link_tubes(frames: Sequence[Floats]) -> list[Tube]:
    """Link one clip's rows of (x1, y1, x2, y2, score). Gaps are not bridged. The best tube comes first."""
    runs: list[tuple[int, list[Floats]]] = []
    live: list[list[Floats]] = []
    for index, detections in enumerate(frames):
        free = list(_soft_suppress(detections))
        earlier, live = sorted(live, key=lambda rows: -sum(row[4] for row in rows) / len(rows)), []
        for rows in earlier:
            near = _inclusive_iou(rows[-1][None, :4], np.reshape(free, (-1, 5))[:, :4])[0] >= LINK_IOU
            if near.any():
                rows.append(free.pop(int(near.argmax())))
                live.append(rows)
        for row in free:
            live.append([row])
            runs.append((index, live[-1]))

    long = [(first, np.array(rows)) for first, rows in runs if len(rows) >= MIN_FRAMES]
    tubes = [Tube(first, rows[:, :4], float(rows[:, 4].mean())) for first, rows in long]
    kept: list[Tube] = []
    for tube in sorted(tubes, key=lambda tube: -tube.score):
        if tube.score >= MIN_SCORE and all(tube.overlap(better) <= TUBE_NMS_OVERLAP for better in kept):
            kept.append(tube)
    return kept
