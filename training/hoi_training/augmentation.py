"""Random views of a labelled picture, with its boxes and links kept true."""

import math
from dataclasses import replace

import cv2
import numpy as np
from numpy.typing import NDArray

from hoi_perception.boxes import area, cxcywh_to_xyxy, xyxy_to_cxcywh
from hoi_perception.graph import Graph, Rgb, Role
from hoi_perception.model.layers import Size

from .recipe import Augmentation

Matrix = NDArray[np.float64]

MIN_VISIBLE_SHARE = 0.2
MIN_SIDE = 3


def augment(
    rgb: Rgb, truth: Graph, crop: Size, long_side: int, settings: Augmentation, random: np.random.Generator
) -> tuple[Rgb, Graph]:
    view = random_view(truth, crop, long_side, settings, random)
    to_pixel_centres = view.copy()
    to_pixel_centres[:, 2] += view[:, :2].sum(1) / 2 - 0.5
    fill = (random.uniform(30, 220) + random.normal(0, 12, 3)).tolist()
    warped = cv2.warpAffine(rgb, to_pixel_centres, crop[::-1], borderValue=fill)
    return recolour(np.asarray(warped, np.uint8), settings.colour, random), view_graph(truth, view, crop)


def random_view(
    truth: Graph, crop: Size, long_side: int, settings: Augmentation, random: np.random.Generator
) -> Matrix:
    """A 2×3 map from the picture to a crop of it, usually near something labelled."""
    picture_wh, crop_wh = np.array([truth.width, truth.height]), np.array(crop[::-1])
    scale = long_side / picture_wh.max() * math.exp(random.uniform(*np.log(settings.zoom)))
    focus = random.uniform(0, picture_wh)
    if truth.entities and random.random() < 0.9:
        box = xyxy_to_cxcywh(random.choice(truth.boxes()))
        focus = box[:2]
        hands = [entity.role == Role.HAND for entity in truth.entities]
        if any(hands):  # Close-ups are zoomed out instead, as far as showing a whole hand takes.
            largest = xyxy_to_cxcywh(truth.boxes()[hands])[:, 2:].max()
            scale = min(scale, random.uniform(0.4, 1.0) * crop_wh.min() / largest)

    angle = math.radians(random.uniform(-1, 1) * settings.tilt_degrees) * random.integers(2)
    if random.random() < settings.quarter_turn_chance:
        angle += random.choice([-1, 1, 2], p=[0.4, 0.4, 0.2]) * math.pi / 2
    stretch = math.exp(random.uniform(-0.1, 0.1))
    turn = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
    linear = turn * scale * [random.choice([-1, 1]) * stretch, 1 / stretch]

    # Keep the crop inside the picture, or the picture inside the crop.
    centre, slack = linear @ picture_wh / 2, np.abs(np.abs(linear) @ picture_wh - crop_wh) / 2
    aim = linear @ focus + random.uniform(-0.35, 0.35, 2) * crop_wh
    return np.column_stack([linear, crop_wh / 2 - aim.clip(centre - slack, centre + slack)])


def view_graph(truth: Graph, view: Matrix, crop: Size) -> Graph:
    """Move the labels into the crop. An object whose holders all fall outside becomes background."""
    linear, boxes = view[:, :2], xyxy_to_cxcywh(truth.boxes())
    # A turned box's bounds are too loose and its inscribed ellipse's too tight, so mix the two.
    sides = 0.25 * boxes[:, 2:] @ np.abs(linear).T + 0.75 * np.sqrt(boxes[:, 2:] ** 2 @ linear.T**2)
    whole = cxcywh_to_xyxy(np.hstack([boxes[:, :2] @ linear.T + view[:, 2], sides]))
    seen = whole.clip(0, crop[::-1] * 2)
    keep = (area(seen) >= MIN_VISIBLE_SHARE * area(whole)) & (seen[:, 2:] - seen[:, :2] >= MIN_SIDE).all(1)

    for index in sorted(range(len(keep)), key=lambda index: truth.entities[index].role):
        holders = [link.source for link in truth.links if link.target == index]
        if holders and not keep[holders].any():
            keep[index] = False
    new_index = (keep.cumsum() - 1).tolist()
    return Graph(
        crop[1],
        crop[0],
        tuple(replace(truth.entities[i], box=tuple(seen[i].tolist())) for i in np.flatnonzero(keep)),
        tuple(
            replace(link, source=new_index[link.source], target=new_index[link.target])
            for link in truth.links
            if keep[link.source] and keep[link.target]
        ),
    )


def recolour(rgb: Rgb, strength: float, random: np.random.Generator) -> Rgb:
    """Change saturation, white balance, exposure and contrast, and sometimes blur."""
    saturation = 0 if random.random() < strength / 6 else math.exp(random.uniform(-1.5, 1) * strength)
    gains = np.exp((random.uniform(-1.3, 0.8) + random.uniform(-0.3, 0.3, 3)) * strength)
    mix = gains[:, None] * (saturation * np.eye(3) + (1 - saturation) / 3)
    changed = cv2.transform(rgb, np.column_stack([mix, np.full(3, random.uniform(-60, 60) * strength)]))
    if random.random() < strength / 2:
        changed = cv2.blur(changed, (2 * int(random.integers(3)) + 1, 2 * int(random.integers(3)) + 1))
    return np.asarray(changed, np.uint8)
