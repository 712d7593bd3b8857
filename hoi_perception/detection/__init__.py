"""From a picture to a graph: weights, pre- and post-processing, and running the network."""

import os

# OpenMP reads this when PyTorch is imported. By default its idle threads spin for milliseconds, and beside
# other busy programs that makes a frame many times slower.
os.environ.setdefault("GOMP_SPINCOUNT", "3000")

from .detector import Detector

__all__ = ["Detector"]
