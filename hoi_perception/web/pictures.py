"""Pictures for a browser."""

import cv2

from ..graph import Rgb


def as_jpeg(rgb: Rgb, long_side: int | None = None) -> bytes:
    """Only the pixels leave the machine: no other content of a file, and none of its metadata."""
    if long_side and (scale := long_side / max(rgb.shape)) < 1:
        size = [max(1, round(side * scale)) for side in rgb.shape[1::-1]]
        rgb = cv2.resize(rgb, size, interpolation=cv2.INTER_AREA)  # type: ignore[assignment]
    _, jpeg = cv2.imencode(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, 90])
    return jpeg.tobytes()
