"""From a picture to a graph: weights, pre- and post-processing, and running the network."""

from .detector import Detector

__all__ = ["Detector"]
