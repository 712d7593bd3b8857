"""Which of PyTorch's kernels does a product or an attention. The choices differ only in rounding."""

import sys
from collections.abc import Callable
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

HAS_ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith(
    "AVX"
)
HAS_AMX = torch.cpu._is_amx_tile_supported()
CPU_INFO = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
SLOW_MKL = HAS_ONEDNN and "AuthenticAMD" in CPU_INFO
"""PyTorch gives float32 products to MKL, which on AMD has under half of oneDNN's speed."""

BY_HEAD_TOKENS = 256
CPU_CHUNK = 1024
"""Tokens that go through a layer at a time on a CPU, so that their work stays in its cache."""


def is_eager_cpu(x: Tensor) -> bool:
    """Loops over cache-sized pieces pay on a CPU, but only bloat a graph that is being exported."""
    return x.is_cpu and not torch.compiler.is_compiling()


def chunk_length(tokens: Tensor) -> int:
    """How many of (B, N, C) tokens to work on at a time."""
    return CPU_CHUNK if is_eager_cpu(tokens) else tokens.shape[1]


def onednn_linear(x: Tensor, weight: Tensor, bias: Tensor | None = None, activation: str = "none") -> Tensor:
    """Has no gradient. `activation` is none, relu or gelu."""
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, activation, [], "none")


def attend(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None) -> Tensor:
    """Attention over (B, tokens, heads, D) inputs, giving (B, queries, heads * D).

    `mask` is (B, 1, queries, keys), true where a row may read a column; or (keys,), added to the logits.
    """
    q, k, v = q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2)
    bias = mask.to(q.dtype) if mask is not None and mask.ndim == 1 else None
    if is_eager_cpu(q) and q.shape[2] >= BY_HEAD_TOKENS and (mask is None or bias is not None):
        # The fused kernel is slow in bfloat16 without AMX, and calls MKL in float32.
        if q.dtype == torch.bfloat16 and not HAS_AMX:
            return _by_head(q, k, v, bias, F.linear)
        if q.dtype == torch.float32 and SLOW_MKL and not torch.is_grad_enabled():
            return _by_head(q, k, v, bias, onednn_linear)
    if bias is not None:
        mask = bias[None, None, None]
    return F.scaled_dot_product_attention(q, k, v, mask).transpose(1, 2).flatten(2)


def _by_head(q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None, linear: Callable[..., Tensor]) -> Tensor:
    heads = (t.flatten(0, 1).contiguous() for t in (q * q.shape[-1] ** -0.5, k.mT, v))
    mixed = v.new_empty(q.transpose(1, 2).shape)
    for index, (a, b, c) in enumerate(zip(*heads, strict=True)):
        image, head = divmod(index, q.shape[1])
        for start in range(0, len(a), CPU_CHUNK):
            rows = slice(start, start + CPU_CHUNK)
            mixed[image, rows, head] = linear(linear(a[rows], b.T, bias).softmax(-1), c.T)
    return mixed.flatten(2)
