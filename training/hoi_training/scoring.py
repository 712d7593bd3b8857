"""Scores weights on held-out images through the same detector that users run, and sets their thresholds."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from hoi_evaluation.average_precision import ap50_by_role
from hoi_evaluation.coco import LabelledImage
from hoi_evaluation.links import link_f1
from hoi_perception.detection import Detector
from hoi_perception.detection.hardware import choose_precision
from hoi_perception.detection.torch_backend import TorchBackend
from hoi_perception.detection.weights import Tuning, Weights, build_network
from hoi_perception.graph import Graph, LinkKind

from .batches import read_picture

LINK_THRESHOLDS = np.arange(0.3, 0.75, 0.05).round(2).tolist()


def _runner(weights: Weights, device: torch.device) -> TorchBackend:
    precision = choose_precision("auto", device, weights.tuning.trained_in_bf16)
    return TorchBackend(build_network(weights, "the trained weights"), device, precision)


def _detect(detector: Detector, images: Sequence[LabelledImage]) -> list[Graph]:
    return [detector.detect(read_picture(image)) for image in images]


def score(weights: Weights, images: Sequence[LabelledImage], device: torch.device) -> dict[str, float]:
    """AP50 as benchmarks take it and as default settings give it, and end-to-end link F1."""
    runner = _runner(weights, device)
    ranked = _detect(Detector(runner, "", weights.tuning, postprocess="benchmark"), images)
    live = _detect(Detector(runner, "", weights.tuning), images)
    return (
        {f"ap50/{role.label}": value for role, value in ap50_by_role(images, ranked).items()}
        | {f"ap50_live/{role.label}": value for role, value in ap50_by_role(images, live).items()}
        | {f"link_f1/{kind.name.lower()}": value for kind, value in link_f1(images, live).items()}
    )


def calibrate(weights: Weights, images: Sequence[LabelledImage], device: torch.device) -> Tuning:
    """Choose, for each kind of link, the threshold with the best end-to-end F1."""
    detector = Detector(
        _runner(weights, device), "", weights.tuning, hand_link_threshold=0, tool_link_threshold=0
    )
    graphs = _detect(detector, images)
    scores = {
        threshold: link_f1(
            images,
            [replace(g, links=tuple(link for link in g.links if link.score > threshold)) for g in graphs],
        )
        for threshold in LINK_THRESHOLDS
    }
    best = tuple(
        max(LINK_THRESHOLDS, key=lambda t: (scores[t].get(kind, 0), -abs(t - 0.5))) for kind in LinkKind
    )
    return weights.tuning.model_copy(update={"still_link_thresholds": best, "stream_link_thresholds": best})
