"""Multi-scale deformable attention, with no compiled operator."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .kernels import chunk_length
from .layout import Layout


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

    def table(self, source: Tensor, layout: Layout) -> Tensor:
        """What there is to read of (B, N, C) tokens, as (B, cells, heads, D)."""

        def values(tokens: Tensor, padding: Tensor) -> Tensor:
            return self.value_proj(tokens).masked_fill_(padding, 0).float().unflatten(-1, (self.heads, -1))

        if torch.onnx.is_in_onnx_export():
            return values(source, layout.padding)
        shape = len(source), layout.cell_count, self.heads, source.shape[-1] // self.heads
        table = source.new_zeros(shape, dtype=torch.float32)
        step = source.shape[1] if torch.is_grad_enabled() else chunk_length(source)
        for start in range(0, source.shape[1], step):
            part = slice(start, start + step)
            table.index_copy_(1, layout.cell[part], values(source[:, part], layout.padding[:, part]))
        return table

    def forward(
        self, query: Tensor, table: Tensor, centres: Tensor, reach: Tensor | None, layout: Layout
    ) -> Tensor:
        """Let (B, Q, C) queries read the `table`.

        `centres` (B, Q, L, 2) is where each query looks, in fractions of each padded level. An
        offset of one moves it by `reach`, in the same units, or by one cell if that is None.
        """

        def per_point(per_level: Tensor) -> Tensor:  # Long rows, as a last axis of two defeats SIMD.
            return torch.cat([per_level] * self.points, dim=-1).flatten(2)[:, :, None]

        # Positions stay in float32 under any precision: half floats cannot resolve a cell.
        offsets = self.sampling_offsets(query).float().unflatten(-1, (self.heads, -1))
        if reach is not None:
            offsets = offsets * per_point(reach * layout.level_wh)
        places = offsets + per_point(centres * layout.level_wh - 0.5)
        places = places.unflatten(-1, (self.levels, self.points, 2))
        shares = self.attention_weights(query).float().unflatten(-1, (self.heads, -1)).softmax(-1)
        read = sample_planes if torch.onnx.is_in_onnx_export() else sample
        return self.output_proj(read(table, places, shares, layout))


def sample(table: Tensor, places: Tensor, shares: Tensor, layout: Layout) -> Tensor:
    """Sum bilinear samples as one weighted gather, which never holds the samples themselves.

    Takes `table` (B, cells, heads, D), `places` (B, Q, heads, L, points, 2) in cells, and `shares`
    (B, Q, heads, L * points). Gives (B, Q, heads * D).
    """
    batch, cells, heads, depth = table.shape
    flat, bag = table.view(-1, depth), shares.shape[-1]

    def per_sample(per_level: Tensor) -> Tensor:
        return per_level[:, None].expand(places.shape[2:5]).flatten()

    width, height = map(per_sample, layout.level_wh.unbind(-1))
    x, y = (axis.contiguous().nan_to_num().clamp(min=-1) for axis in places.flatten(2, 4).unbind(-1))
    x, y, shares = x.minimum(width), y.minimum(height), shares.flatten(2)
    left, top = x.detach().floor(), y.detach().floor()
    right_share, lower = x - left, shares * (y - top)
    upper = shares - lower
    upper_right, lower_right = upper * right_share, lower * right_share
    weights = upper - upper_right, upper_right, lower - lower_right, lower_right

    image = torch.arange(batch, device=table.device, dtype=torch.int32)[:, None, None]
    head = torch.arange(heads * bag, device=table.device, dtype=torch.int32) // bag
    step = per_sample(layout.row_step) * heads
    first = (image * cells + per_sample(layout.origin)) * heads + head
    above = top.int() * step + left.int() * heads + first
    below = above + step
    rows = above, above + heads, below, below + heads
    if torch.compiler.is_compiling():  # The compiler fuses this into one kernel, which it cannot for a bag.
        mixed = sum(flat[row] * weight[..., None] for row, weight in zip(rows, weights, strict=True))
        return mixed.unflatten(2, (heads, bag)).sum(3).flatten(2)  # type: ignore[union-attr]
    mixed = F.embedding_bag(
        torch.stack(rows).view(-1, bag),
        flat,
        per_sample_weights=torch.stack(weights).view(-1, bag),
        mode="sum",
    )
    return mixed.view(len(rows), batch, -1, heads * depth).sum(0)


def sample_planes(values: Tensor, places: Tensor, shares: Tensor, layout: Layout) -> Tensor:
    """The same sum for ONNX, which has no weighted gather. `values` has the tokens, without borders."""
    batch, _, heads, depth = values.shape
    grids = ((2 * places + 1) / layout.level_wh[:, None] - 1).transpose(1, 2).flatten(0, 1).unbind(2)
    weights = shares.transpose(1, 2).flatten(0, 1)[:, None].chunk(len(grids), dim=-1)
    planes = values.permute(0, 2, 3, 1).flatten(0, 1).split([h * w for h, w in layout.grids], dim=-1)
    levels = [
        (F.grid_sample(plane.unflatten(-1, size), grid, align_corners=False) * weight).sum(-1)
        for plane, size, grid, weight in zip(planes, layout.grids, grids, weights, strict=True)
    ]
    return sum(levels[1:], levels[0]).reshape(batch, heads * depth, -1).mT
