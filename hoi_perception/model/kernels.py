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


def is_eager_cpu(x: Tensor) -> bool:
    """Loops over cache-sized pieces pay on a CPU, but only bloat a graph that is being exported."""
    return x.is_cpu and not torch.compiler.is_compiling()


def onednn_linear(x: Tensor, weight: Tensor, bias: Tensor | None = None, activation: str = "none") -> Tensor:
    """Has no gradient. `activation` is none, relu or gelu."""
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, activation, [], "none")


def attend(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None) -> Tensor:
    """Attention over (B, tokens, heads, D) inputs, giving (B, queries, heads * D).

    `mask` is (B, 1, queries, keys), true where a row may read a column; or (keys,), added to the logits.
    """
    q, k, v = q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2)
    per_key = mask is not None and mask.ndim == 1
    if per_key and mask is not None:
        mask = mask.to(q.dtype)
    if is_eager_cpu(q) and q.shape[2] >= BY_HEAD_TOKENS and (mask is None or per_key):
        # The fused kernel is slow in bfloat16 without AMX, and calls MKL in float32.
        if q.dtype == torch.bfloat16 and not HAS_AMX:
            return _by_head(q, k, v, mask, F.linear)
        if q.dtype == torch.float32 and SLOW_MKL and not torch.is_grad_enabled():
            return _by_head(q, k, v, mask, onednn_linear)
    if per_key and mask is not None:
        mask = mask[None, None, None]
    return F.scaled_dot_product_attention(q, k, v, mask).transpose(1, 2).flatten(2)


def _by_head(q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None, linear: Callable[..., Tensor]) -> Tensor:
    heads = (t.flatten(0, 1).contiguous() for t in (q * q.shape[-1] ** -0.5, k.mT, v))
    mixed = [linear(linear(a, b.T, bias).softmax(-1), c.T) for a, b, c in zip(*heads, strict=True)]
    return torch.stack(mixed).view(q.shape).transpose(1, 2).flatten(2)
