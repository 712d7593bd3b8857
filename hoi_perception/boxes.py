"""Box arithmetic that serves NumPy arrays and PyTorch tensors alike."""

from typing import Any, TypeVar

Array = TypeVar("Array", bound=Any)


def area(xyxy: Array) -> Array:
    return (xyxy[..., 2] - xyxy[..., 0]) * (xyxy[..., 3] - xyxy[..., 1])


def pairwise_iou(a: Array, b: Array) -> Array:
    """Intersection over union of corner boxes (..., N, 4) and (..., M, 4), as (..., N, M)."""
    a, b = a[..., :, None, :], b[..., None, :, :]
    sides = (a[..., 2:].clip(max=b[..., 2:]) - a[..., :2].clip(min=b[..., :2])).clip(min=0)
    shared = sides[..., 0] * sides[..., 1]
    return shared / (area(a) + area(b) - shared).clip(min=1e-12)


def cxcywh_to_xyxy(boxes: Array) -> Array:
    half = boxes[..., 2:] / 2
    corners = boxes * 1
    corners[..., :2] = boxes[..., :2] - half
    corners[..., 2:] = boxes[..., :2] + half
    return corners


def xyxy_to_cxcywh(boxes: Array) -> Array:
    centred = boxes * 1
    centred[..., :2] = (boxes[..., :2] + boxes[..., 2:]) / 2
    centred[..., 2:] = boxes[..., 2:] - boxes[..., :2]
    return centred
