"""Scores weights on held-out images through the same detector that users run, and sets their thresholds."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from hoi_evaluation.found import Found, Packed
from hoi_evaluation.labels import LabelledImage
from hoi_evaluation.metrics.average_precision import add_average_precision
from hoi_evaluation.metrics.bootstrap import Resampler
from hoi_evaluation.metrics.links import add_end_to_end_f1
from hoi_evaluation.metrics.scores import Scores
from hoi_perception.detection import Detector
from hoi_perception.detection.hardware import choose_precision
from hoi_perception.detection.torch_backend import TorchBackend
from hoi_perception.detection.weights import Tuning, Weights, build_network
from hoi_perception.graph import Graph, LinkKind

LINK_THRESHOLDS = np.arange(0.3, 0.75, 0.05).round(2).tolist()


def _runner(weights: Weights, device: torch.device) -> TorchBackend:
    precision = choose_precision("auto", device, weights.tuning.trained_in_bf16)
    return TorchBackend(build_network(weights, "the trained weights"), device, precision)


def _detect(detector: Detector, images: Sequence[LabelledImage]) -> list[Graph]:
    return [detector.detect(image.picture()) for image in images]


def _figures(images: Sequence[LabelledImage], graphs: Sequence[Graph], group: str) -> dict[str, float]:
    """Those of "ap50_by_class" or of "f1_end_to_end", by role or kind."""
    scores, add = Scores(), add_average_precision if group == "ap50_by_class" else add_end_to_end_f1
    add(scores, images, Found.of(list(map(Packed.of, graphs))), Resampler([""] * len(images)))
    named = {key.removeprefix(f"{group}/"): value for key, value in scores.values.items() if group in key}
    return {name: value for name, value in named.items() if name != "overall"}


def score(weights: Weights, images: Sequence[LabelledImage], device: torch.device) -> dict[str, float]:
    """AP50 as benchmarks take it and as default settings give it, and end-to-end link F1."""
    runner = _runner(weights, device)
    ranked = _detect(Detector(runner, "", weights.tuning, postprocess="benchmark"), images)
    live = _detect(Detector(runner, "", weights.tuning), images)
    parts = {
        "ap50": (ranked, "ap50_by_class"),
        "ap50_live": (live, "ap50_by_class"),
        "link_f1": (live, "f1_end_to_end"),
    }
    return {
        f"{title}/{name}": value
        for title, part in parts.items()
        for name, value in _figures(images, *part).items()
    }


def calibrate(weights: Weights, images: Sequence[LabelledImage], device: torch.device) -> Tuning:
    """Choose, for each kind of link, the threshold with the best end-to-end F1."""
    detector = Detector(
        _runner(weights, device), "", weights.tuning, hand_link_threshold=0, tool_link_threshold=0
    )
    graphs = _detect(detector, images)
    scores = {
        threshold: _figures(
            images,
            [replace(g, links=tuple(link for link in g.links if link.score > threshold)) for g in graphs],
            "f1_end_to_end",
        )
        for threshold in LINK_THRESHOLDS
    }
    best = tuple(
        max(LINK_THRESHOLDS, key=lambda t: (scores[t].get(kind.name.lower(), 0), -abs(t - 0.5)))
        for kind in LinkKind
    )
    return weights.tuning.model_copy(update={"still_link_thresholds": best, "stream_link_thresholds": best})
