"""Runs an exported file with OpenVINO, on the CPU."""

import sys
from pathlib import Path

import torch

from ..hardware import float_type
from .engine import Answer, Engine, Pictures, Way
from .onnx_file import LEVEL

# Its converter, which we do not need, reports each import to its makers. The rest loads without it.
_blocked = sys.modules.setdefault("openvino.tools.ovc", None) is None  # type: ignore[arg-type]
import openvino as ov  # noqa: E402
import openvino.opset13 as ops  # noqa: E402

if _blocked:
    del sys.modules["openvino.tools.ovc"]


class OpenVinoEngine(Engine):
    """OpenVINO lowers all of a model or none, so the file is cut after the neck: boxes need float32."""

    def __init__(self, path: Path, way: Way) -> None:
        core = ov.Core()
        whole = core.read_model(path)
        named = {name: port for op in whole.get_ops() for port in op.outputs() for name in port.get_names()}
        levels = [named[name] for name in sorted(named) if name.startswith(LEVEL)]
        inlets = [ops.parameter(level.get_partial_shape(), level.get_element_type()) for level in levels]
        for level, inlet in zip(levels, inlets, strict=True):
            for reader in level.get_target_inputs():
                reader.replace_source_output(inlet.output(0))
        reduced = float_type(way.precision, torch.device("cpu")) == torch.bfloat16
        parts = (
            (ov.Model(levels, whole.get_parameters()), "bf16" if reduced else "f32"),
            (ov.Model([named[name] for name in Answer._fields], inlets), "f32"),
        )
        settings = {
            "INFERENCE_NUM_THREADS": torch.get_num_threads(),
            "ENABLE_CPU_PINNING": False,  # The robot's other programs need the scheduler's freedom.
            "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0,
        }
        self._features, self._head = (
            core.compile_model(
                part, "CPU", settings | {"INFERENCE_PRECISION_HINT": hint}
            ).create_infer_request()
            for part, hint in parts
        )
        self.way, self.provider = way, "OpenVINO on CPU"

    def __call__(self, pictures: Pictures) -> list[Answer]:
        found = []
        for picture in pictures:
            levels = self._features.infer([picture[None]], share_outputs=True).to_tuple()
            parts = self._head.infer(list(levels), share_inputs=True).to_tuple()
            found.append(Answer(*(part[0] for part in parts)))
        return found
