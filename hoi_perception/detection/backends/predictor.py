"""The network from pixels to queries: the part that is run, compiled or exported."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_flatten, tree_unflatten

from ...model import HoiDetr, Plan
from ...model.layers import Size
from ...model.lean import make_lean
from ..hardware import float_type
from ..preprocess import MEAN, STD, normalise, padded_input
from ..weights import load_network


def lean_network(source: Path | HoiDetr, precision: str, device: torch.device, packed: bool) -> HoiDetr:
    """A network that is given is taken over."""
    network = load_network(source) if isinstance(source, Path) else source.cpu()
    make_lean(network, float_type(precision, device), precision == "int8", packed)
    return network.to(device)


class Predictor(nn.Module):
    """For one size of input. It neither copies between devices nor waits for one."""

    def __init__(self, network: HoiDetr, size: Size) -> None:
        super().__init__()
        self.network, self.padded = network, padded_input(size, network.architecture)
        self.statistics = nn.Buffer(torch.tensor([MEAN, STD], device=network.backbone.pos_embed.device))
        # The compiler fails on a tensor that is read twice unless it is a buffer.
        self._leaves, self._structure = tree_flatten(network.plan([size], self.padded))
        for index, leaf in enumerate(self._leaves):
            if isinstance(leaf, Tensor):
                self.register_buffer(f"plan{index}", leaf)
        self.eval()

    @property
    def plan(self) -> Plan:
        leaves = (getattr(self, f"plan{index}", leaf) for index, leaf in enumerate(self._leaves))
        return tree_unflatten(leaves, self._structure)

    def forward(self, pictures: Tensor) -> tuple[Tensor, ...]:
        """Take uint8 (B, h, w, 3). Give the parts of an `Answer`, for each picture."""
        return self.answer(self.maps(pictures))

    def maps(self, pictures: Tensor) -> list[Tensor]:
        images = normalise(pictures, self.padded, self.statistics)
        return self.network.neck(self.network.backbone(images, *self.plan.backbone))

    def answer(self, maps: Sequence[Tensor]) -> tuple[Tensor, ...]:
        found = self.network.query_head(maps, self.plan.layout).layers[-1]
        return found.logits.sigmoid(), found.boxes, found.descriptors
