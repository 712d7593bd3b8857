"""A recipe: everything that decides a training run, read from one YAML file."""

from pathlib import Path
from typing import Annotated, Literal

import yaml
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, ValidationError

from hoi_perception.detection.weights import Fraction
from hoi_perception.errors import HoiError, first_line
from hoi_perception.model.architecture import ANY_CASE, Architecture, Frozen
from hoi_perception.settings import MAX_LONG_SIDE, MIN_LONG_SIDE


class Source(Frozen):
    annotations: Path
    """A COCO file, relative to the data folder."""
    repeat: PositiveInt = 1
    """How often each of its images is drawn per pass."""
    train_only: bool = False
    """For a source with too few groups to share out."""


class Data(Frozen):
    sources: tuple[Source, ...] = Field(min_length=1)
    exclude_groups: tuple[str, ...] = ()
    validation_share: Fraction = 0.1
    test_share: Fraction = 0.1


class Augmentation(Frozen):
    crops: tuple[tuple[PositiveInt, PositiveInt], ...] = Field(default=((280, 336),), min_length=1)
    """Heights and widths, one drawn for each batch."""
    zoom: tuple[PositiveFloat, PositiveFloat] = (0.75, 2.0)
    """Relative to the scale at which the whole picture would be detected."""
    tilt_degrees: NonNegativeFloat = 20
    quarter_turn_chance: Fraction = 0.15
    colour: Fraction = 0.25


class LossWeights(Frozen):
    """The defaults are the paper's."""

    classes: NonNegativeFloat = 1
    l1: NonNegativeFloat = 5
    giou: NonNegativeFloat = 2
    interaction: NonNegativeFloat = 3
    queries_per_box: PositiveInt = 1
    """More than one learns faster, but needs `distinct` proposals, which silence the duplicates."""
    proposals: NonNegativeFloat = 1
    """Scales the losses of the selected proposals."""
    dense: NonNegativeFloat = 0
    """Scales the one-to-many losses of every token's proposal."""


class Schedule(Frozen):
    steps: PositiveInt
    batch_size: PositiveInt
    rate: PositiveFloat = 2e-3
    backbone_rate: NonNegativeFloat = 5e-5
    layer_decay: Fraction = 0.85
    """Each block learns at this share of the rate of the block after it."""
    frozen_blocks: NonNegativeInt = 0
    weight_decay: NonNegativeFloat = 0.05
    warmup_steps: NonNegativeInt = 100
    gradient_clip: PositiveFloat = 1
    precision: Annotated[Literal["auto", "fp32", "bf16"], ANY_CASE] = "auto"
    checkpoint_every: PositiveInt = 200
    validate_every: PositiveInt = 1000


class Recipe(Frozen):
    architecture: Architecture
    pretrained_backbone: str | None = None
    """A DINOv2 model's name on Hugging Face, or its folder."""
    long_side: int = Field(default=448, ge=MIN_LONG_SIDE, le=MAX_LONG_SIDE)
    data: Data
    augmentation: Augmentation = Augmentation()
    losses: LossWeights = LossWeights()
    schedule: Schedule
    seed: NonNegativeInt = 0


def read_recipe(path: Path) -> Recipe:
    try:
        return Recipe.model_validate(yaml.safe_load(path.read_bytes()))
    except yaml.YAMLError as error:
        raise HoiError(f"{path}: not valid YAML ({' '.join(str(error).split())})") from error
    except (OSError, ValidationError) as error:
        raise HoiError(f"{path}: not a usable recipe ({first_line(error)})") from error
