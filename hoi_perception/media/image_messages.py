"""Decodes sensor_msgs/Image, with no need for ROS."""

from typing import Any, Protocol

import cv2
import numpy as np

from ..errors import HoiError
from ..graph import Rgb


class ImageMessage(Protocol):
    height: int
    width: int
    encoding: str
    step: int
    data: Any


# Bytes per pixel, and the conversion to RGB. ROS names a Bayer pattern by its first two rows,
# OpenCV by the second and third pixels of the second row.
ENCODINGS = {
    "rgb8": (3, None),
    "bgr8": (3, cv2.COLOR_BGR2RGB),
    "8uc3": (3, cv2.COLOR_BGR2RGB),
    "rgba8": (4, cv2.COLOR_RGBA2RGB),
    "bgra8": (4, cv2.COLOR_BGRA2RGB),
    "mono8": (1, cv2.COLOR_GRAY2RGB),
    "8uc1": (1, cv2.COLOR_GRAY2RGB),
    "uyvy": (2, cv2.COLOR_YUV2RGB_UYVY),
    "yuv422": (2, cv2.COLOR_YUV2RGB_UYVY),
    "yuyv": (2, cv2.COLOR_YUV2RGB_YUY2),
    "yuv422_yuy2": (2, cv2.COLOR_YUV2RGB_YUY2),
    "bayer_rggb8": (1, cv2.COLOR_BayerBG2RGB),
    "bayer_bggr8": (1, cv2.COLOR_BayerRG2RGB),
    "bayer_gbrg8": (1, cv2.COLOR_BayerGR2RGB),
    "bayer_grbg8": (1, cv2.COLOR_BayerGB2RGB),
}


def decode_image(message: ImageMessage) -> Rgb:
    """Rows may be padded. The result may share the message's memory."""
    height, width, step = message.height, message.width, message.step
    if message.encoding.lower() not in ENCODINGS:
        raise HoiError(f"image encoding '{message.encoding}' is not one of {', '.join(ENCODINGS)}")
    depth, conversion = ENCODINGS[message.encoding.lower()]
    data = np.frombuffer(message.data, np.uint8)
    if (
        not (height and width)
        or step < width * depth
        or len(data) < height * step
        or (depth == 2 and width % 2)
    ):
        raise HoiError(
            f"a {width}x{height} {message.encoding} image cannot be {len(data)} bytes with step {step}"
        )
    pixels = data[: height * step].reshape(height, step)[:, : width * depth].reshape(height, width, depth)
    return pixels if conversion is None else np.asarray(cv2.cvtColor(pixels, conversion), np.uint8)
