"""End-to-end link F1: a link is right only if both of its boxes are."""

from collections.abc import Sequence

import numpy as np

from hoi_perception.boxes import pairwise_iou
from hoi_perception.graph import LINK_KINDS, Graph, LinkKind

from .coco import LabelledImage

MATCH_IOU = 0.5


def link_f1(images: Sequence[LabelledImage], predictions: Sequence[Graph]) -> dict[LinkKind, float]:
    """Score each kind on the images that label both its ends exhaustively.

    A kind with no true link is left out.
    """
    scores = {}
    for roles, kind in LINK_KINDS.items():
        right = predicted = true = 0
        for image, graph in zip(images, predictions, strict=True):
            if image.exhaustive.issuperset(roles):
                right += _recovered(image.truth, graph, kind)
                predicted += sum(link.kind == kind for link in graph.links)
                true += sum(link.kind == kind for link in image.truth.links)
        if true:
            scores[kind] = 2 * right / (predicted + true)
    return scores


def _recovered(truth: Graph, graph: Graph, kind: LinkKind) -> int:
    """In order of score, each predicted link takes the free true link that its worse end fits best."""
    iou = pairwise_iou(graph.boxes(), truth.boxes())
    free = [link for link in truth.links if link.kind == kind]
    total = len(free)
    for link in sorted((link for link in graph.links if link.kind == kind), key=lambda link: -link.score):
        fits = [min(iou[link.source, true.source], iou[link.target, true.target]) for true in free]
        if max(fits, default=0) >= MATCH_IOU:
            del free[int(np.argmax(fits))]
    return total - len(free)
