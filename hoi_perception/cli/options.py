"""Options that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Option

from ..settings import HELP, Backend, Precision

CoastTime = Annotated[float, Option(help=HELP["coast_time"])]
MemoryTime = Annotated[float, Option(help=HELP["memory_time"])]
DebounceTime = Annotated[float, Option(help=HELP["debounce_time"])]

Model = Annotated[str, Option(help=HELP["model"])]
Device = Annotated[str, Option(help=HELP["device"])]
TheBackend = Annotated[Backend, Option(help=HELP["backend"])]
ThePrecision = Annotated[Precision, Option(help=HELP["precision"])]
LongSide = Annotated[int | None, Option(help=HELP["long_side"], show_default="the model's own")]
Frames = Annotated[
    Path | None,
    Option(help="Pictures, a video or a bag from your camera, with hands in view, to compare results on."),
]
