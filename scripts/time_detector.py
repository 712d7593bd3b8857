"""Times a model from picture to graph, beside the machine's own matrix product.

Usage: scripts/with-env python scripts/time_detector.py MODEL PRECISION...
"""

import statistics
import sys
import time
from collections.abc import Callable
from functools import partial

import torch

from hoi_perception.detection import Detector
from hoi_perception.media.video import Video
from hoi_perception.settings import ASSETS

BASELINE_GFLOP = 10_000
"""The official code's 640×480 frame took as long as this much float32 matrix product on the same CPU."""


def seconds(work: Callable[[], object]) -> float:
    """The median of at least three runs and three seconds, after one to warm up."""
    work()
    times: list[float] = []
    while len(times) < 3 or sum(times) < 3:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


matrix = torch.randn(2048, 2048)
gflops = 2 * 2048**3 / seconds(lambda: matrix @ matrix) / 1e9
baseline = BASELINE_GFLOP / gflops
print(f"float32 matrix product: {gflops:.0f} GFLOP/s, so the baseline is {baseline:.1f} s")

picture = next(iter(Video(ASSETS / "cup.mp4"))).rgb
for precision in sys.argv[2:]:
    detector = Detector.load(sys.argv[1], precision=precision)
    taken = seconds(partial(detector.detect, picture))
    print(f"{precision}: {taken * 1000:.0f} ms, {baseline / taken:.1f} times as fast as the baseline")
