"""Times the pipeline's stages, each beside a plain operation from the same run."""

import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ..geometry import Camera, Depth, Placer
from ..graph import SECOND, Frame
from ..media.video import Video
from ..settings import ASSETS
from ..tracking import Tracker
from .render import render
from .scenes import WALL, held_object, true_graph

Row = dict[str, float | str]

BASELINE_GFLOP = 10_000
"""The official code's 640×480 frame took as long as this much float32 matrix product on the same CPU."""
SIZES = (640, 480), (1920, 1080)
FRAMES = 600


def seconds(work: Callable[[], object], least: float = 3) -> float:
    """The median of at least three runs and `least` seconds, after one to warm up."""
    work()
    times: list[float] = []
    while len(times) < 3 or sum(times) < least:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def time_model(model: str, device: str, precision: str) -> Iterator[Row]:
    import torch

    from ..detection import Detector

    detector = Detector.load(model, device=device, precision=precision)
    matrix = torch.randn(2048, 2048)
    gflops = 2 * 2048**3 / seconds(lambda: matrix @ matrix) / 1e9
    taken = seconds(partial(detector.detect, next(iter(Video(ASSETS / "cup.mp4"))).rgb))
    yield {
        "case": f"{detector.name} on {detector.runner.device} in {detector.runner.precision}, 640x480",
        "ms": 1000 * taken,
        "cpu_matmul_gflops": gflops,
        "times_baseline_speed": BASELINE_GFLOP / gflops / taken,
    }


def time_tracking_and_3d() -> Iterator[Row]:
    """Two hands with an object each, 0.5 m away, with noisy boxes and depth."""
    near = [
        *held_object((0.13, 0.05, 0.5), side=-1),
        *held_object((-0.19, -0.08, 0.55), round=False, name="2"),
    ]
    for width, height in SIZES:
        camera = Camera(width, height, 1.25 * height, 1.25 * height, width / 2, height / 2)
        view, random = render([WALL, *near], camera), np.random.default_rng(0)
        depths = [np.nan_to_num(1000 * view.sensed_depth(random)).astype(np.uint16) for _ in range(8)]
        found = [true_graph(view, random) for _ in range(FRAMES)]
        tracker, placer, times = Tracker(), Placer(), []
        for index, graph in enumerate(found):
            frame = Frame(view.rgb, index * SECOND // 30, depth=Depth(depths[index % len(depths)], camera))
            marks = [time.perf_counter()]
            graph = tracker.update(graph, frame.stamp or 0)
            marks.append(time.perf_counter())
            graph = placer.update(graph, frame)
            marks.append(time.perf_counter())
            assert graph.segments is not None
            graph.segments.object_points(), graph.segments.hand_points()
            times.append(np.diff([*marks, time.perf_counter()]))
        tracking, placing, clouds = (1000 * np.median(times, 0)).tolist()
        whole = 1000 * seconds(partial(_all_points, Depth(depths[0], camera)), 0.3)
        yield {
            "case": f"{len(graph.entities)} entities, {width}x{height}",
            "tracking_ms": tracking,
            "3d_ms": placing,
            "clouds_ms": clouds,
            "whole_image_to_points_ms": whole,
        }


def _all_points(depth: Depth) -> object:
    return depth.rays * depth.metres(np.s_[:])


def time_node() -> Iterator[Row]:
    """Each case has a process of its own, as DDS reads its profile once."""
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    from ..ros.timing import time_node

    for size in SIZES:
        for tuned in (False, True):
            for model_seconds in (0, 0.11):
                with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                    figures = pool.submit(time_node, size, model_seconds, 300, tuned).result()
                transport = "large-image profile" if tuned else "default transport"
                yield {
                    "case": f"{size[0]}x{size[1]}, {1000 * model_seconds:.0f} ms model, {transport}",
                    **figures,
                }
