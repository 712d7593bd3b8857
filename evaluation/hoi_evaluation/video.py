"""How well boxes hold together over time: Video-AP and long-term temporal consistency (LTC)."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np

from hoi_perception.boxes import pairwise_iou
from hoi_perception.graph import Entity, Graph, Role

from .average_precision import ap50_by_role
from .coco import LabelledImage
from .tubes import Floats, Tube, link_tubes


@dataclass(frozen=True)
class Clip:
    """One class's true tubes, and its predictions in each frame as rows of (x1, y1, x2, y2, score)."""

    truth: Sequence[Tube]
    frames: Sequence[Floats]


def frame_ap(clips: Sequence[Clip]) -> float:
    """COCO's AP50, with each frame as an image."""
    role, images, found = Role.FIRST_OBJECT, [], []
    for clip in clips:
        for index, rows in enumerate(clip.frames):
            boxes = [t.boxes[index - t.first_frame] for t in clip.truth if t.first_frame <= index < t.end]
            truth = Graph(1, 1, tuple(Entity(role, tuple(box.tolist())) for box in boxes))
            images.append(LabelledImage(Path(), truth, "", frozenset([role])))
            found.append(Graph(1, 1, tuple(Entity(role, tuple(row[:4]), row[4]) for row in rows.tolist())))
    return ap50_by_role(images, found)[role]


def video_ap(clips: Sequence[Clip], min_overlap: float = 0.5) -> float:
    """The area under the raw precision-recall curve of the linked tubes, with no envelope."""
    results = []
    for clip in clips:
        unmatched = list(clip.truth)
        for tube in link_tubes(clip.frames):
            overlaps = [tube.overlap(true) for true in unmatched]
            hit = max(overlaps, default=0) >= min_overlap
            if hit:
                del unmatched[int(np.argmax(overlaps))]
            results.append((tube.score, hit))
    hits = np.cumsum([hit for _, hit in sorted(results, key=lambda result: -result[0])])
    recall = np.r_[0, hits / sum(len(clip.truth) for clip in clips)]
    precision = np.r_[1, hits / np.arange(1, len(hits) + 1)]
    return float(np.diff(recall) @ (precision[1:] + precision[:-1]) / 2)


def ltc(clips: Sequence[Clip], score_threshold: float = 0.3) -> float:
    """The longest run of frames in which a true tube is found at IoU 0.5, as a share of its clip."""
    return float(
        np.mean(
            [
                np.mean([_longest_run(tube, clip, score_threshold) for tube in clip.truth]) / len(clip.frames)
                for clip in clips
                if clip.truth
            ]
        )
    )


def _longest_run(tube: Tube, clip: Clip, score_threshold: float) -> int:
    hits = (
        bool((pairwise_iou(box[None], rows[rows[:, 4] >= score_threshold, :4]) >= 0.5).any())
        for box, rows in zip(tube.boxes, clip.frames[tube.first_frame :], strict=False)
    )
    return max((len(list(run)) for hit, run in groupby(hits) if hit), default=0)
