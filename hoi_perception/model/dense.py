"""Stand-ins for `nn.Linear`, for inference only."""

import torch
from torch import Tensor, nn

from .kernels import HAS_ONEDNN, onednn_linear

TYPICAL_ROWS = 1024


def can_pack(dtype: torch.dtype) -> bool:
    native_bf16 = dtype == torch.bfloat16 and torch.cpu._is_avx512_bf16_supported()
    return HAS_ONEDNN and (dtype == torch.float32 or native_bf16)


class PackedLinear(nn.Module):
    """Keeps its matrix in oneDNN's own order, and applies the activation while the result is in cache."""

    def __init__(self, plain: nn.Linear, dtype: torch.dtype, activation: str) -> None:
        super().__init__()
        self.dtype, self.activation = dtype, activation
        self.packed = torch.ops.mkldnn._reorder_linear_weight(plain.weight.to(dtype), TYPICAL_ROWS)
        self.bias = None if plain.bias is None else plain.bias.detach().to(dtype)

    def forward(self, x: Tensor) -> Tensor:
        return onednn_linear(x.to(self.dtype), self.packed, self.bias, self.activation)


def quantise(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Gives values from -127 to 127, not yet rounded, and each row's scale."""
    scale = rows.abs().amax(-1, keepdim=True).float().clamp(min=1e-12) / 127
    return rows / scale, scale


class Int8Linear(nn.Module):
    """Each token and each output has a scale of its own, so there is nothing to calibrate."""

    def __init__(self, plain: nn.Linear, dtype: torch.dtype) -> None:
        super().__init__()
        weight, scale = quantise(plain.weight)
        self.dtype = dtype
        self.weight, self.scale = (
            nn.Buffer(weight.round().to(torch.int8).T.contiguous()),
            nn.Buffer(scale[:, 0]),
        )
        self.bias = nn.Buffer(torch.zeros(len(weight)) if plain.bias is None else plain.bias.detach())
        self.zeros = nn.Buffer(torch.zeros(len(weight), dtype=torch.int8))

    def forward(self, x: Tensor) -> Tensor:
        values, scale = quantise(x)
        if torch.onnx.is_in_onnx_export():
            one, zero = torch.tensor(1.0), torch.tensor(0, dtype=torch.int8)
            op = torch.onnx.ops.symbolic
            q = op("QuantizeLinear", (values, one, zero), dtype=torch.int8, shape=x.shape, version=18)
            q = op("DequantizeLinear", (q, one, zero), dtype=torch.float32, shape=x.shape, version=18)
            w = op(
                "DequantizeLinear",
                (self.weight, self.scale, self.zeros),
                {"axis": 1},
                dtype=torch.float32,
                shape=self.weight.shape,
                version=18,
            )
            return q @ w * scale + self.bias
        product = torch._int_mm(values.round().to(torch.int8).flatten(0, -2), self.weight)
        return torch.addcmul(self.bias, product.unflatten(0, x.shape[:-1]) * scale, self.scale).to(self.dtype)
