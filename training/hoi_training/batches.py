"""Training batches. Each depends only on the seed and its step, so a resumed run sees the same ones."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import count

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import IterableDataset, get_worker_info

from hoi_evaluation.labels import LabelledImage

from .augmentation import augment
from .recipe import Recipe
from .targets import Target, make_target

Batch = tuple[Tensor, list[Target]]
"""uint8 pictures (B, h, w, 3), and their labels."""


@lru_cache(2)
def _shuffled(size: int, seed: int, epoch: int) -> NDArray[np.intp]:
    return np.random.default_rng([seed, 0, epoch]).permutation(size)


@dataclass
class Batches(IterableDataset[Batch]):
    images: Sequence[LabelledImage]
    recipe: Recipe
    first_step: int = 0

    def __iter__(self) -> Iterator[Batch]:
        worker = get_worker_info()
        offset, stride = (worker.id, worker.num_workers) if worker else (0, 1)
        return map(self.at, count(self.first_step + offset, stride))

    def at(self, step: int) -> Batch:
        recipe, size = self.recipe, self.recipe.schedule.batch_size
        random = np.random.default_rng([recipe.seed, 1, step])
        crop = recipe.augmentation.crops[random.integers(len(recipe.augmentation.crops))]
        pictures, targets = [], []
        for number in range(step * size, (step + 1) * size):
            epoch, place = divmod(number, len(self.images))
            image = self.images[_shuffled(len(self.images), recipe.seed, epoch)[place]]
            rgb, truth = augment(
                image.picture(), image.truth, crop, recipe.long_side, recipe.augmentation, random
            )
            pictures.append(rgb)
            targets.append(make_target(truth, image.exhaustive))
        return torch.from_numpy(np.stack(pictures)), targets
