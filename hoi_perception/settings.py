"""The choices that the command line, the node and Python callers share. Imports nothing heavy."""

from typing import Literal

Backend = Literal["auto", "torch"]
Precision = Literal["auto", "fp32", "bf16", "fp16"]
Postprocess = Literal["live", "benchmark"]

AUTO: Literal["auto"] = "auto"
"""The default model, device, back end and precision."""

MIN_LONG_SIDE, MAX_LONG_SIDE = 64, 2048
"""Limits of the network's input. Attention's cost grows with the fourth power of this side."""
