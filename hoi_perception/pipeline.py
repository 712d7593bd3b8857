"""The one way from a frame to its graph, shared by the node and the command line."""

from dataclasses import replace

from .detection import Detector
from .graph import Frame, Graph
from .tracking import Tracker

KEEP_SHARE = 0.7
"""A track lives on down to this share of the score threshold, so that a score near it does not flicker."""


class Pipeline:
    """Serves one stream. Several pipelines may share a detector."""

    def __init__(self, detector: Detector, smoothing: bool = True) -> None:
        self.detector = detector
        self.tracker = Tracker() if smoothing else None

    def process(self, frame: Frame) -> Graph:
        if self.tracker is None or frame.stamp is None:
            return replace(self.detector.detect(frame.rgb, stream=frame.stamp is not None), stamp=frame.stamp)
        start_score = self.detector.score_threshold
        graph = self.detector.detect(frame.rgb, stream=True, score_threshold=KEEP_SHARE * start_score)
        return self.tracker.update(graph, frame.stamp, start_score)

    def reset(self) -> None:
        """Forget the stream so far."""
        if self.tracker is not None:
            self.tracker.reset()
