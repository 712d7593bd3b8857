"""One picture in, one graph out."""

import logging
from pathlib import Path
from typing import NamedTuple, get_args

import numpy as np
from torch import Tensor

from ..errors import HoiError
from ..graph import Entity, Graph, Link, LinkKind, Rgb, Role
from ..settings import AUTO, MAX_LONG_SIDE, MIN_LONG_SIDE, Backend, Postprocess, check_range
from . import postprocess as post
from .catalogue import find_model
from .hardware import choose_device, choose_precision
from .preprocess import resize
from .torch_backend import TorchBackend
from .weights import Tuning, build_network, read_weights

logger = logging.getLogger(__name__)


class Queries(NamedTuple):
    """The network's answer for one picture."""

    width: int
    height: int
    scores: post.Floats  # (Q, 3)
    boxes: post.Floats  # (Q, 4), as cx, cy, w, h in fractions of the picture
    descriptors: Tensor


class Detector:
    """Finds hands, objects and links. It keeps nothing from one picture to the next.

    A setting left as None takes the value that the weights carry.
    """

    def __init__(
        self,
        runner: TorchBackend,
        name: str,
        tuning: Tuning,
        *,
        long_side: int | None = None,
        postprocess: Postprocess = "live",
        score_threshold: float | None = None,
        hand_link_threshold: float | None = None,
        tool_link_threshold: float | None = None,
    ) -> None:
        if postprocess not in get_args(Postprocess):
            raise HoiError(f"unknown postprocess '{postprocess}': use live or benchmark")
        check_range("long_side", long_side, MIN_LONG_SIDE, MAX_LONG_SIDE)
        self.runner, self.name, self.tuning, self.postprocess = runner, name, tuning, postprocess
        self.long_side = long_side or tuning.long_side
        self.set_thresholds(score_threshold, hand_link_threshold, tool_link_threshold)

    def set_thresholds(self, score: float | None, hand_link: float | None, tool_link: float | None) -> None:
        check_range("score_threshold", score, 0, 1)
        check_range("hand_link_threshold", hand_link, 0, 1)
        check_range("tool_link_threshold", tool_link, 0, 1)
        own = self.tuning.score_threshold if self.postprocess == "live" else 0.0
        self.score_threshold = own if score is None else score
        self._link_thresholds = hand_link, tool_link

    @classmethod
    def load(
        cls,
        model: str | Path = AUTO,
        *,
        device: str = AUTO,
        backend: str = AUTO,
        precision: str = AUTO,
        long_side: int | None = None,
        postprocess: Postprocess = "live",
        score_threshold: float | None = None,
        hand_link_threshold: float | None = None,
        tool_link_threshold: float | None = None,
    ) -> "Detector":
        """Load `lite`, `official`, `auto` or a weights file. Raises HoiError for bad input."""
        if backend.lower() not in get_args(Backend):
            raise HoiError(f"unknown backend '{backend}': use {' or '.join(get_args(Backend))}")
        where = choose_device(device)
        name, path = find_model(model, on_cuda=where.type == "cuda")
        weights = read_weights(path)
        precision = choose_precision(precision.lower(), where, weights.tuning.trained_in_bf16)
        detector = cls(
            TorchBackend(build_network(weights, path), where, precision),
            name,
            weights.tuning,
            long_side=long_side,
            postprocess=postprocess,
            score_threshold=score_threshold,
            hand_link_threshold=hand_link_threshold,
            tool_link_threshold=tool_link_threshold,
        )
        logger.info("Running '%s' on %s in %s.", name, where, precision)
        return detector

    def link_thresholds(self, stream: bool) -> list[float]:
        """The probability that a link must exceed, by kind."""
        carried = self.tuning.stream_link_thresholds if stream else self.tuning.still_link_thresholds
        return [b if a is None else a for a, b in zip(self._link_thresholds, carried, strict=True)]

    def detect(self, rgb: Rgb, *, stream: bool = False, score_threshold: float | None = None) -> Graph:
        """Take uint8 RGB, (height, width, 3). `stream` selects the link thresholds for video."""
        return self.graph(self.queries(rgb), self.postprocess, stream, score_threshold)

    def queries(self, rgb: Rgb, long_side: int | None = None) -> Queries:
        rgb = np.asarray(rgb)
        if rgb.dtype != np.uint8 or rgb.ndim != 3 or rgb.shape[2] != 3 or not rgb.size:
            raise HoiError(f"a picture must be uint8 RGB (height, width, 3), not {rgb.dtype} {rgb.shape}")
        resized, padded = resize(rgb, long_side or self.long_side, self.runner.network.architecture)
        scores, boxes, descriptors = self.runner.predict(resized, padded)
        if not (np.isfinite(scores).all() and np.isfinite(boxes).all()):
            raise HoiError(f"'{self.name}' gave numbers that are not finite in {self.runner.precision}")
        return Queries(rgb.shape[1], rgb.shape[0], scores, boxes, descriptors)

    def graph(
        self, queries: Queries, postprocess: Postprocess, stream: bool, score_threshold: float | None = None
    ) -> Graph:
        width, height, scores, boxes, descriptors = queries
        threshold = self.score_threshold if score_threshold is None else score_threshold
        links: tuple[Link, ...] = ()
        if postprocess == "benchmark":
            found = post.benchmark(scores, boxes, (height, width), threshold)
        else:
            found = post.live(scores, boxes, (height, width), threshold)
            pairs = post.candidate_pairs(found.labels)
            chances = self.runner.link_probabilities(descriptors, found.queries[pairs[:, :2]])
            linked = chances > np.array(self.link_thresholds(stream))[pairs[:, 2]]
            links = tuple(
                Link(source, target, LinkKind(kind), chance)
                for (source, target, kind), chance in zip(
                    pairs[linked].tolist(), chances[linked].tolist(), strict=True
                )
            )
        entities = tuple(
            Entity(Role(label), tuple(box), score)
            for label, box, score in zip(
                found.labels.tolist(), found.boxes.tolist(), found.scores.tolist(), strict=True
            )
        )
        return Graph(width, height, entities, links, model=self.name)
