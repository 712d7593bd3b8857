"""The one way from a frame to its graph, shared by the node and the command line."""

from dataclasses import replace

from .detection import Detector
from .graph import Frame, Graph
from .tracking import Tracker


class Pipeline:
    """Serves one stream. Several pipelines may share a detector."""

    def __init__(self, detector: Detector, smoothing: bool = True) -> None:
        self.detector = detector
        self.tracker = Tracker() if smoothing else None

    def process(self, frame: Frame) -> Graph:
        graph = self.detector.detect(frame.rgb, stream=frame.stamp is not None)
        if self.tracker is None or frame.stamp is None:
            return replace(graph, stamp=frame.stamp)
        return self.tracker.update(graph, frame.stamp)

    def reset(self) -> None:
        """Forget the stream so far."""
        if self.tracker is not None:
            self.tracker.reset()
