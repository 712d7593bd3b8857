"""The official backbone: a ViT with rotary positions, SwiGLU and mostly windowed attention."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .architecture import EvaShape
from .layers import Size, attend, resize_positions

Rotation = tuple[Tensor, Tensor]
"""Cosines and sines, each (tokens, head width)."""

ROTARY_SPAN = 16


def rotary_table(grid: Size, head_width: int) -> Rotation:
    """Rows turn the first half of a head's channels, columns the second. Each axis spans 16."""
    pairs = head_width // 4
    rates = 10000 ** (-torch.arange(pairs) / pairs)
    rows, columns = (torch.arange(n) / n * ROTARY_SPAN for n in grid)
    angles = (torch.cartesian_prod(rows, columns)[..., None] * rates).flatten(1)
    angles = angles.repeat_interleave(2, dim=1)
    return angles.cos(), angles.sin()


def rotate(x: Tensor, rotation: Rotation) -> Tensor:
    """Turn each pair of channels of (B, tokens, heads, D)."""
    cos, sin = rotation
    quarter_turn = torch.stack([-x[..., 1::2], x[..., 0::2]], dim=-1).flatten(-2)
    return torch.addcmul(x * cos[:, None], quarter_turn, sin[:, None]).to(x.dtype)


def to_windows(x: Tensor, window: Size) -> Tensor:
    """Cut (B, H, W, C), padded with zeros, into (windows, tokens, C)."""
    x = F.pad(x, (0, 0, 0, -x.shape[2] % window[1], 0, -x.shape[1] % window[0]))
    x = x.unflatten(2, (-1, window[1])).unflatten(1, (-1, window[0]))
    return x.transpose(2, 3).reshape(-1, window[0] * window[1], x.shape[-1])


def from_windows(x: Tensor, window: Size, grid: Size) -> Tensor:
    down, across = -(-grid[0] // window[0]), -(-grid[1] // window[1])
    x = x.reshape(-1, down, across, *window, x.shape[-1]).transpose(2, 3)
    return x.flatten(3, 4).flatten(1, 2)[:, : grid[0], : grid[1]]


class Attention(nn.Module):
    def __init__(self, width: int, head_width: int) -> None:
        super().__init__()
        self.head_width = head_width
        self.q_proj = nn.Linear(width, width, bias=False)
        self.k_proj = nn.Linear(width, width, bias=False)
        self.v_proj = nn.Linear(width, width, bias=False)
        self.q_bias = nn.Parameter(torch.zeros(width))
        self.v_bias = nn.Parameter(torch.zeros(width))
        self.proj = nn.Linear(width, width)

    def forward(self, x: Tensor, window: Size, rotation: Rotation) -> Tensor:
        # Window padding takes its share of the softmax, with key 0 and value `v_bias`. As the
        # shares sum to one, adding the bias afterwards is exact, and only real tokens are projected.
        projected = F.linear(x, self.q_proj.weight, self.q_bias), self.k_proj(x), self.v_proj(x)
        q, k, v = (to_windows(t, window).unflatten(-1, (-1, self.head_width)) for t in projected)
        mixed = attend(rotate(q, rotation), rotate(k, rotation), v)
        return self.proj(from_windows(mixed, window, (x.shape[1], x.shape[2])) + self.v_bias)


class SwiGlu(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.w1 = nn.Linear(width, hidden)
        self.w2 = nn.Linear(width, hidden)
        self.ffn_ln = nn.LayerNorm(hidden, eps=1e-6)
        self.w3 = nn.Linear(hidden, width)

    def forward(self, x: Tensor) -> Tensor:
        return self.w3(self.ffn_ln(F.silu(self.w1(x)) * self.w2(x)))


class Block(nn.Module):
    def __init__(self, shape: EvaShape) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(shape.width, eps=1e-6)
        self.attn = Attention(shape.width, shape.head_width)
        self.norm2 = nn.LayerNorm(shape.width, eps=1e-6)
        self.mlp = SwiGlu(shape.width, shape.mlp_width)

    def forward(self, x: Tensor, window: Size, rotation: Rotation) -> Tensor:
        x = x + self.attn(self.norm1(x), window, rotation)
        return x + self.mlp(self.norm2(x))


class WindowRotation(nn.Module):
    """Stored with the weights: averaging during training moved the official table off its formula."""

    def __init__(self, window: int, head_width: int) -> None:
        super().__init__()
        with torch.device("cpu"):
            cos, sin = rotary_table((window, window), head_width)
        self.freqs_cos = nn.Buffer(cos)
        self.freqs_sin = nn.Buffer(sin)


class Eva(nn.Module):
    patch = 16

    def __init__(self, shape: EvaShape) -> None:
        super().__init__()
        self.shape = shape
        self.patch_embed = nn.ModuleDict({"proj": nn.Conv2d(3, shape.width, self.patch, self.patch)})
        self.pos_embed = nn.Parameter(torch.zeros(1, 1 + shape.position_grid**2, shape.width))
        self.rope_win = WindowRotation(shape.window, shape.head_width)
        self.blocks = nn.ModuleList(Block(shape) for _ in range(shape.depth))
        self.out_norm = nn.LayerNorm(shape.width, eps=1e-5)

    def constants(self, grid: Size) -> tuple[Tensor, ...]:
        """What `forward` needs beside the images, for one size of token grid."""
        cos, sin = rotary_table(grid, self.shape.head_width)
        device = self.pos_embed.device
        return resize_positions(self.pos_embed, grid), cos.to(device), sin.to(device)

    def forward(self, images: Tensor, positions: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        """Map (B, 3, H, W) to (B, width, H / 16, W / 16)."""
        x = self.patch_embed["proj"](images).permute(0, 2, 3, 1) + positions
        whole = x.shape[1:3], (cos, sin)
        windowed = (self.shape.window,) * 2, (self.rope_win.freqs_cos, self.rope_win.freqs_sin)
        for index, block in enumerate(self.blocks):
            x = block(x, *(whole if index in self.shape.global_blocks else windowed))
        return self.out_norm(x).permute(0, 3, 1, 2)
