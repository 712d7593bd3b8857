"""The YAML file that names several models and splits."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, ConfigDict, Field

from hoi_perception.errors import HoiError

from ..yaml_files import Settings, read_settings
from .runs import Run
from .scoring import PRESETS
from .trained_on import NOTHING, ORIGINAL


def _known(preset: str) -> str:
    if preset.strip().lower() not in PRESETS:
        raise ValueError(f"'{preset}' is none of {', '.join(PRESETS)}")
    return preset.strip().lower()


class _Column(Settings):
    model_config = ConfigDict(coerce_numbers_to_str=True)
    truth: Path
    trained_on: str = ""
    image_labels: Path | None = None
    predictions: dict[str, Path] = Field(min_length=1)  # by model


class _Plan(Settings):
    model_config = ConfigDict(coerce_numbers_to_str=True)
    columns: dict[str, _Column] = Field(min_length=1)
    presets: dict[str, Annotated[str, AfterValidator(_known)]] = Field(default_factory=dict)  # by model


def read_plan(path: Path, preset: str, partial: bool) -> list[Run]:
    """Paths start at the file's folder."""

    def placed(given: Path) -> Path:
        return path.parent / given.expanduser()

    plan, runs = read_settings(path, _Plan), []
    for title, column in plan.columns.items():
        is_word = column.trained_on.lower() in ("", ORIGINAL, NOTHING)
        trained_on = column.trained_on if is_word else str(placed(Path(column.trained_on)))
        more = trained_on, column.image_labels and placed(column.image_labels), partial
        runs += [
            Run(model, title, placed(column.truth), placed(file), plan.presets.get(model, preset), *more)
            for model, file in column.predictions.items()
        ]
    if unused := plan.presets.keys() - {run.model for run in runs}:
        raise HoiError(f"{path}: presets names '{min(unused)}', which no column has")
    return runs
