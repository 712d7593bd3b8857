"""The choices that the command line, the node and Python callers share. Imports nothing heavy."""

from pathlib import Path
from typing import Literal

ASSETS = Path(__file__).parent / "assets"

Backend = Literal["auto", "torch"]
Precision = Literal["auto", "fp32", "bf16", "fp16"]
Postprocess = Literal["live", "benchmark"]

AUTO: Literal["auto"] = "auto"
"""The default model, device, back end and precision."""

MIN_LONG_SIDE, MAX_LONG_SIDE = 64, 2048
"""Limits of the network's input. Attention's cost grows with the fourth power of this side."""

HELP = {
    "model": "lite, official or a weights file. auto is official on a GPU once downloaded, else lite.",
    "device": "auto, cpu, cuda or cuda:N.",
    "backend": "What runs the network.",
    "precision": "auto is bf16 for weights trained in it, on hardware that has it, and else fp32.",
    "long_side": "The longer side of the network's input, in pixels.",
    "score_threshold": "The score that a detection needs. Once tracked, it needs 70% of this.",
    "hand_link_threshold": "The probability that a link from a hand to an object must exceed.",
    "tool_link_threshold": "The probability that a link from a tool to its target must exceed.",
}
