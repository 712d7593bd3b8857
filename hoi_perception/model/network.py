"""The whole network."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from torch import Tensor, nn

from .architecture import Architecture, EvaShape
from .dinov2 import Dinov2
from .eva import Eva
from .layers import Size
from .layout import Layout, make_layout
from .necks import ContextNeck, Pyramid
from .query_head import Outputs, QueryHead


class Plan(NamedTuple):
    """The constants of one input size, on the network's device. Valid while the weights are unchanged."""

    backbone: tuple[Any, ...]
    layout: Layout


class HoiDetr(nn.Module):
    """Given a plan, `forward` neither copies between devices nor waits for one."""

    backbone: Eva | Dinov2
    neck: Pyramid | ContextNeck

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        shape = architecture.backbone
        if isinstance(shape, EvaShape):
            self.backbone = Eva(shape)
            self.neck = Pyramid(shape.width, architecture.width)
        else:
            self.backbone = Dinov2(shape)
            self.neck = ContextNeck(len(shape.taps) * shape.width, architecture.width)
        self.query_head = QueryHead(architecture, levels=len(self.neck.strides))

    def plan(self, sizes: Sequence[Size], padded: Size) -> Plan:
        """Prepare for a batch padded to `padded`, of pictures of these sizes or all of one size."""
        patch, device = self.backbone.patch, self.backbone.pos_embed.device
        return Plan(
            self.backbone.constants((padded[0] // patch, padded[1] // patch)),
            make_layout(self.architecture, self.neck.strides, sizes, padded, device),
        )

    def forward(self, images: Tensor, plan: Plan, every_layer: bool = False) -> Outputs:
        """Take normalised, padded RGB, (B, 3, H, W)."""
        maps = self.neck(self.backbone(images, *plan.backbone))
        return self.query_head(maps, plan.layout, every_layer)
