"""Reads pickled NumPy arrays without letting the file run code."""

import io
import pickle
from pathlib import Path
from typing import Any

import numpy as np

ALLOWED = {
    ("numpy", "dtype"): np.dtype,
    ("numpy", "ndarray"): np.ndarray,
    **{
        (f"numpy.{core}.multiarray", "_reconstruct"): np.empty(0).__reduce__()[0]
        for core in ("core", "_core")
    },
    **{(f"numpy.{core}.multiarray", "scalar"): np.float64().__reduce__()[0] for core in ("core", "_core")},
}


class _ArraysOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("torch.storage", "_load_from_bytes"):
            import torch

            return lambda data: torch.load(io.BytesIO(data), "cpu", weights_only=True)
        if (module, name) in (("torch._utils", "_rebuild_tensor_v2"), ("collections", "OrderedDict")):
            return super().find_class(module, name)
        if (module, name) not in ALLOWED:
            raise pickle.UnpicklingError(f"it would run {module}.{name}, which no label needs")
        return ALLOWED[module, name]


def read_object_array(path: Path) -> list[Any]:
    with path.open("rb") as file:
        first_version = np.lib.format.read_magic(file) == (1, 0)
        shape, _, _ = (
            np.lib.format.read_array_header_1_0 if first_version else np.lib.format.read_array_header_2_0
        )(file)
        return list(np.ravel(_ArraysOnly(file).load())) if 0 not in shape else []
