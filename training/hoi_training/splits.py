"""Shares images between training, validation and test, by group."""

import hashlib
from dataclasses import dataclass, field, replace
from pathlib import Path

from hoi_evaluation.labels import LabelledImage
from hoi_evaluation.readers import Source, read_dataset
from hoi_perception.errors import HoiError

from .recipe import Data


@dataclass(frozen=True)
class Splits:
    train: list[LabelledImage] = field(default_factory=list)  # with repeats
    validation: list[LabelledImage] = field(default_factory=list)
    test: list[LabelledImage] = field(default_factory=list)


def place_of(group: str) -> float:
    """A number in [0, 1) that depends on the name alone, so adding data moves no group."""
    return int.from_bytes(hashlib.sha256(group.encode()).digest()[:6], "big") / 2**48


def _read(path: Path) -> list[LabelledImage]:
    """As the official loader does, this drops boxes with a side under a pixel, and refuses crowds."""
    images = read_dataset(Source(path)).images
    for image in images:
        if image.ignored:
            raise HoiError(f"{path}: {image.name} has a crowd or ignored box, which cannot be trained on")
    graphs = [
        image.truth.keep(lambda e: min(e.box[2] - e.box[0], e.box[3] - e.box[1]) >= 1) for image in images
    ]
    return [replace(image, truth=graph, areas=()) for image, graph in zip(images, graphs, strict=True)]


def load_splits(data: Data, folder: Path) -> Splits:
    sources = [(source, _read(folder / source.annotations)) for source in data.sources]
    groups = {image.group for _, images in sources for image in images}
    if unknown := set(data.exclude_groups) - groups:
        raise HoiError(f"exclude_groups names '{min(unknown)}', which no source has")
    train_only = {image.group for source, images in sources if source.train_only for image in images}

    splits = Splits()
    for source, images in sources:
        for image in images:
            if image.group in data.exclude_groups:
                continue
            if not image.path.is_file():
                raise HoiError(f"{folder / source.annotations}: its image {image.path} is missing")
            place = place_of(image.group)
            if image.group in train_only or place >= data.test_share + data.validation_share:
                splits.train.extend([image] * source.repeat)
            else:
                (splits.test if place < data.test_share else splits.validation).append(image)
    if not splits.train:
        raise HoiError("no image is left for training; lower validation_share and test_share")
    return splits
