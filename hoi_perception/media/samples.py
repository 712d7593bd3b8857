"""A few pictures that stand for a user's camera."""

import re
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from ..errors import HoiError
from ..graph import Rgb
from ..settings import ASSETS
from .sources import open_source

USUAL_SIZE = "640x480"
MAX_CAMERA_SIDE = 16384
SAMPLE_COUNT, SAMPLE_SPAN = 8, 900


def camera_pictures(size: str | None, frames: Path | None) -> list[Rgb]:
    """Frames spread over the start of the user's recording or else the bundled clip, at `size` if given."""
    size = size or (None if frames else USUAL_SIZE)
    sides = size and re.fullmatch(r"\s*(\d{1,5})\s*[x×,*]\s*(\d{1,5})\s*", size, re.IGNORECASE)
    if size and not (sides and all(1 <= int(side) <= MAX_CAMERA_SIDE for side in sides.groups())):
        raise HoiError(
            f"--size must be WIDTHxHEIGHT, such as {USUAL_SIZE}, up to {MAX_CAMERA_SIDE}, not '{size}'"
        )
    source = open_source(frames or ASSETS / "cup.mp4")
    step = max(1, min(source.length or SAMPLE_SPAN, SAMPLE_SPAN) // SAMPLE_COUNT)
    count = SAMPLE_COUNT if frames else 1  # Any comparison has the bundled clip's frames anyway.
    pictures = [frame.rgb for frame in islice(source, 0, step * (count - 1) + 1, step)]
    wanted = tuple(map(int, sides.groups())) if sides else pictures[0].shape[1::-1]
    return [np.asarray(cv2.resize(rgb, wanted), np.uint8) for rgb in pictures]
