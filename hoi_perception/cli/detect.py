"""`hoi detect`."""

from itertools import chain
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..settings import AUTO, HELP, Backend, Postprocess, Precision

OWN = "the model's own"


def detect(
    source_path: Annotated[Path, Argument(metavar="INPUT", help="An image, a folder of images or a video.")],
    out: Annotated[
        list[Path],
        Option(help="A .json file, an annotated picture or video, or a folder for both. May be repeated."),
    ],
    model: Annotated[str, Option(help=HELP["model"])] = AUTO,
    device: Annotated[str, Option(help=HELP["device"])] = AUTO,
    backend: Annotated[Backend, Option(help=HELP["backend"])] = AUTO,
    precision: Annotated[Precision, Option(help=HELP["precision"])] = AUTO,
    long_side: Annotated[int | None, Option(help=HELP["long_side"], show_default=OWN)] = None,
    score_threshold: Annotated[float | None, Option(help=HELP["score_threshold"], show_default=OWN)] = None,
    hand_link_threshold: Annotated[
        float | None, Option(help=HELP["hand_link_threshold"], show_default=OWN)
    ] = None,
    tool_link_threshold: Annotated[
        float | None, Option(help=HELP["tool_link_threshold"], show_default=OWN)
    ] = None,
    postprocess: Annotated[
        Postprocess, Option(help="benchmark gives ranked boxes for AP, with no threshold, links or tracking.")
    ] = "live",
    smoothing: Annotated[bool, Option(help="Track through a video. Stills are never tracked.")] = True,
) -> None:
    """Find hands, objects and links in pictures or a video."""
    from tqdm import tqdm

    from ..media.outputs import check_outputs, open_outputs
    from ..media.sources import open_source

    source = open_source(source_path)
    check_outputs(out, source, [Path(model)])
    frames = iter(source)
    first = next(frames)  # An unreadable input fails here, before the wait for PyTorch.

    from ..detection import Detector
    from ..detection.postprocess import NMS_IOU
    from ..pipeline import Pipeline

    detector = Detector.load(
        model,
        device=device,
        backend=backend,
        precision=precision,
        long_side=long_side,
        postprocess=postprocess,
        score_threshold=score_threshold,
        hand_link_threshold=hand_link_threshold,
        tool_link_threshold=tool_link_threshold,
    )
    pipeline = Pipeline(detector, smoothing and postprocess == "live")
    settings = {
        "model": detector.name,
        "postprocess": postprocess,
        "score_thr": detector.score_threshold,
        "nms_iou": NMS_IOU[postprocess],
    }
    with (
        open_outputs(out, source, settings) as record,
        tqdm(chain([first], frames), total=source.length, unit="frame", disable=None) as progress,
    ):
        for frame in progress:
            record(frame, pipeline.process(frame))
    print("Wrote", ", ".join(map(str, out)))
