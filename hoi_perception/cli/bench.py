"""`hoi bench`."""

import json
from enum import Enum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..errors import HoiError
from ..files import atomic_path, refuse_overwrite, writable_folder
from ..ros import has_ros
from ..settings import AUTO, HELP, Precision


class Part(str, Enum):
    model = "model"
    pipeline = "pipeline"
    geometry = "geometry"
    node = "node"


def bench(
    parts: Annotated[list[Part] | None, Argument(help="What to measure.", show_default="all")] = None,
    model: Annotated[str, Option(help=HELP["model"])] = AUTO,
    device: Annotated[str, Option(help=HELP["device"])] = AUTO,
    precision: Annotated[Precision, Option(help=HELP["precision"])] = AUTO,
    segmenter: Annotated[str, Option(help="Also score the geometry with this segmenter.")] = "",
    out: Annotated[Path | None, Option(help="A .json file for the figures.")] = None,
) -> None:
    """Time the model, tracking, 3D and the node, and score 3D on rendered scenes. Use a quiet machine."""
    from ..bench import stages
    from ..bench.accuracy import score_geometry

    if out:
        if out.suffix.lower() != ".json" or out.is_dir():
            raise HoiError(f"{out}: --out must be a .json file")
        writable_folder(out)
        refuse_overwrite([out], [Path(model)])
    runs = {
        Part.model: stages.time_model(model, device, precision),
        Part.pipeline: stages.time_tracking_and_3d(),
        Part.geometry: score_geometry(segmenter, device),
        Part.node: stages.time_node(),
    }
    results: dict[str, list[stages.Row]] = {}
    for part in dict.fromkeys(parts or Part):
        if part == Part.node and not has_ros():
            if parts:
                raise HoiError("timing the node needs ROS 2 and the built package; run: hoi doctor")
            print("node: not timed, as there is no ROS 2 with built messages here")
            continue
        for row in runs[part]:
            results.setdefault(part.value, []).append(row)
            figures = ", ".join(f"{name} {value:.4g}" for name, value in row.items() if name != "case")
            print(f"{part.value}: {row['case']}: {figures}", flush=True)
    if out:
        with atomic_path(out) as draft:
            draft.write_text(json.dumps({"format_version": 1, **results}, indent=2) + "\n", "utf-8")
