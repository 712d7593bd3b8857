"""Runs the network with PyTorch."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor, nn

from ..graph import Rgb
from ..model import HoiDetr
from ..model.layers import Size
from .allocator import keep_freed_memory
from .hardware import DTYPES
from .postprocess import Floats, Indices
from .preprocess import normalise

CACHED_SIZES = 8


class TorchBackend:
    """Takes the network over: it is moved to the device, and its matrices to the precision."""

    def __init__(self, network: HoiDetr, device: torch.device, precision: str) -> None:
        self.device, self.precision = device, precision
        if device.type == "cpu":
            keep_freed_memory()
        self.network = network.eval().requires_grad_(False)
        for module in network.modules():
            # Cast once rather than on every frame. Norms, positions and boxes stay in float32.
            if isinstance(module, nn.Linear | nn.Conv2d | nn.ConvTranspose2d):
                module.to(DTYPES[precision])
        network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._plan = lru_cache(CACHED_SIZES)(network.plan)

    @contextmanager
    def _running(self) -> Iterator[None]:
        reduced = self.precision != "fp32"
        with (
            torch.inference_mode(),
            torch.autocast(self.device.type, DTYPES[self.precision] if reduced else None, enabled=reduced),
            # cuDNN would otherwise compute float32 convolutions in TF32.
            torch.backends.cudnn.flags(enabled=True, allow_tf32=False),
        ):
            yield

    def predict(self, resized: Rgb, padded: Size) -> tuple[Floats, Floats, Tensor]:
        """Give every query's scores and box, and its descriptor, which stays on the device."""
        plan = self._plan((resized.shape[:2],), padded)
        with self._running():
            images = normalise(torch.from_numpy(resized).to(self.device)[None], padded)
            found = self.network(images, plan).layers[-1]
            table = torch.cat([found.logits[0].sigmoid(), found.boxes[0]], dim=-1).cpu().numpy()
            return table[:, :-4], table[:, -4:], found.descriptors[0]

    def link_probabilities(self, descriptors: Tensor, pairs: Indices) -> Floats:
        """Score (N, 2) pairs of queries in one batch."""
        if not len(pairs):
            return np.empty(0, np.float32)
        with self._running():
            sources, targets = descriptors[torch.from_numpy(pairs).to(self.device)].unbind(1)
            logits = self.network.query_head.interaction_head(sources, targets)
            return logits.softmax(-1)[:, 1].cpu().numpy()
