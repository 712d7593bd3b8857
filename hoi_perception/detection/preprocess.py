"""From a picture to the network's input."""

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..graph import Rgb
from ..model import Architecture, EvaShape
from ..model.dinov2 import Dinov2
from ..model.layers import Size

MEAN = (123.675, 116.28, 103.53)
STD = (58.395, 57.12, 57.375)
OFFICIAL_PADDING = 32
AVERAGE_BELOW_SCALE = 0.5
"""For the small backbone, a picture that shrinks further is averaged down, in training too."""


def padded_size(height: int, width: int, multiple: int) -> Size:
    return height + -height % multiple, width + -width % multiple


def input_size(source: Size, long_side: int, architecture: Architecture) -> Size:
    """What a picture is scaled to. The small backbone's is stretched by at most half a patch."""
    scale = long_side / max(source)
    if isinstance(architecture.backbone, EvaShape):
        height, width = (max(1, int(side * scale + 0.5)) for side in source)
    else:
        height, width = (max(1, round(side * scale / Dinov2.patch)) * Dinov2.patch for side in source)
    return height, width


def padded_input(size: Size, architecture: Architecture) -> Size:
    return padded_size(*size, OFFICIAL_PADDING) if isinstance(architecture.backbone, EvaShape) else size


def resize(rgb: Rgb, long_side: int, architecture: Architecture) -> Rgb:
    """Scale a picture as its backbone expects."""
    # The official model takes bilinear in uint8 with no antialiasing: anything else moves the logits.
    small = not isinstance(architecture.backbone, EvaShape)
    averaged = small and long_side / max(rgb.shape[:2]) < AVERAGE_BELOW_SCALE
    size = input_size(rgb.shape[:2], long_side, architecture)
    method = cv2.INTER_AREA if averaged else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(rgb, size[::-1], interpolation=method), np.uint8)


def normalise(pictures: Tensor, padded: Size, statistics: Tensor | None = None) -> Tensor:
    """Turn uint8 (B, h, w, 3) into float32 (B, 3, H, W), channels last in memory.

    `statistics` is MEAN and STD, for a caller that has them on the device already.
    """
    mean, std = torch.tensor([MEAN, STD], device=pictures.device) if statistics is None else statistics
    padding = (0, 0, 0, padded[1] - pictures.shape[2], 0, padded[0] - pictures.shape[1])
    return F.pad((pictures - mean) / std, padding).permute(0, 3, 1, 2)
