"""An image's labels, in the form that the losses take."""

from collections.abc import Collection
from typing import NamedTuple

import torch
from torch import Tensor

from hoi_perception.boxes import xyxy_to_cxcywh
from hoi_perception.graph import Graph, Role


class Target(NamedTuple):
    labels: Tensor  # (G,)
    boxes: Tensor  # (G, 4), as cx, cy, w, h in fractions of the picture
    linked: Tensor  # (G, G), true at (source, target)
    exhaustive: Tensor  # (3,), true for a role whose unlabelled regions are background


def make_target(truth: Graph, exhaustive: Collection[Role]) -> Target:
    linked = torch.zeros(len(truth.entities), len(truth.entities), dtype=torch.bool)
    for link in truth.links:
        linked[link.source, link.target] = True
    corners = truth.boxes() / ((truth.width, truth.height) * 2)
    return Target(
        torch.tensor([entity.role for entity in truth.entities], dtype=torch.long),
        xyxy_to_cxcywh(torch.from_numpy(corners).float()),
        linked,
        torch.tensor([role in exhaustive for role in Role]),
    )
