"""Multi-scale deformable attention, with no compiled operator."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .layout import Layout

CPU_CHUNK = 1024
"""Queries sampled at a time on a CPU, so that their indices and weights stay in its cache."""


class DeformableAttention(nn.Module):
    def __init__(self, width: int, heads: int, levels: int, points: int) -> None:
        super().__init__()
        self.heads, self.levels, self.points = heads, levels, points
        self.sampling_offsets = nn.Linear(width, heads * levels * points * 2)
        self.attention_weights = nn.Linear(width, heads * levels * points)
        self.value_proj = nn.Linear(width, width)
        self.output_proj = nn.Linear(width, width)

    @torch.no_grad()
    def start_as_star(self) -> None:
        """Before training, each head looks evenly along its own direction."""
        angles = torch.arange(self.heads) * (2 * math.pi / self.heads)
        directions = F.normalize(torch.stack([angles.cos(), angles.sin()], -1), p=math.inf, dim=-1)
        star = directions[:, None, None] * torch.arange(1, self.points + 1)[:, None]
        self.sampling_offsets.bias.copy_(star.expand(-1, self.levels, -1, -1).flatten())
        self.sampling_offsets.weight.zero_()
        self.attention_weights.weight.zero_()
        self.attention_weights.bias.zero_()

    def forward(
        self, query: Tensor, source: Tensor, centres: Tensor, reach: Tensor | None, layout: Layout
    ) -> Tensor:
        """Let (B, Q, C) queries read (B, N, C) tokens.

        `centres` (B, Q, L, 2) is where each query looks, in fractions of each padded level. An
        offset of one moves it by `reach`, in the same units, or by one cell if that is None.
        """
        values = self.value_proj(source).masked_fill(layout.padding, 0).float()
        table = values.new_zeros(len(values), layout.cell_count, values.shape[-1])
        table = table.index_copy_(1, layout.cell, values).unflatten(-1, (self.heads, -1))

        # Positions stay in float32 under any precision: half floats cannot resolve a cell.
        offsets = self.sampling_offsets(query).float()
        offsets = offsets.unflatten(-1, (self.heads, self.levels, self.points, 2))
        if reach is not None:
            offsets = offsets * (reach * layout.level_wh)[:, :, None, :, None]
        places = offsets + (centres * layout.level_wh - 0.5)[:, :, None, :, None]
        shares = self.attention_weights(query).float().unflatten(-1, (self.heads, -1)).softmax(-1)

        chunk = CPU_CHUNK if query.is_cpu else query.shape[1]
        parts = zip(places.split(chunk, dim=1), shares.split(chunk, dim=1), strict=True)
        return self.output_proj(torch.cat([sample(table, *part, layout) for part in parts], dim=1))


def sample(table: Tensor, places: Tensor, shares: Tensor, layout: Layout) -> Tensor:
    """Sum bilinear samples as one weighted gather, which never holds the samples themselves.

    Takes `table` (B, cells, heads, D), `places` (B, Q, heads, L, points, 2) in cells, and `shares`
    (B, Q, heads, L * points). Gives (B, Q, heads * D).
    """
    batch, cells, heads, depth = table.shape
    points = places.shape[-2]
    width, height = layout.level_wh.repeat_interleave(points, dim=0).unbind(-1)
    origin, step = (t.repeat_interleave(points) for t in (layout.origin, layout.row_step))

    x, y = places.flatten(3, 4).nan_to_num().unbind(-1)
    x, y = x.clamp(min=-1).minimum(width), y.clamp(min=-1).minimum(height)
    left, top = x.detach().floor(), y.detach().floor()
    right_share, lower = x - left, shares * (y - top)
    upper = shares - lower
    upper_right, lower_right = upper * right_share, lower * right_share
    weights = torch.cat([upper - upper_right, upper_right, lower - lower_right, lower_right], -1)

    image = torch.arange(batch, device=table.device, dtype=torch.int32)[:, None, None, None]
    head = torch.arange(heads, device=table.device, dtype=torch.int32)[:, None]
    above = (top.int() * step + left.int()) * heads + ((image * cells + origin) * heads + head)
    below = above + step * heads
    rows = torch.cat([above, above + heads, below, below + heads], dim=-1)
    mixed = F.embedding_bag(
        rows.flatten(0, 2), table.view(-1, depth), per_sample_weights=weights.flatten(0, 2), mode="sum"
    )
    return mixed.view(batch, -1, heads * depth)
