"""Decides which of the depths in a box are the entity's own."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..boxes import area
from .depth import FARTHEST, NEAREST, Floats, Mask
from .samples import ACROSS, INSIDE, PLACES, RING, Samples
from .surroundings import PLANES, Planes, find_planes, on_plane

BIN = 0.015  # of the logarithm of depth
BINS = math.ceil(math.log(FARTHEST / NEAREST) / BIN) + 2
STRAY_SHARE = 0.012
"""A bin with less than this share of the fullest holds only pixels that an edge has smeared."""
LEAST_SHARE = 0.03
"""An entity must fill this much of its box."""
SHARED_WEIGHT = 0.25  # of a sample that lies in another box too
OBJECT_SPILL, HAND_SPILL = 0.1, 0.3
"""The share of the ring at which a layer's claim falls by a factor of e. A hand goes on as an arm."""
FAMILIAR_SHARE = 0.25
"""A layer at the expected depth wins with this share of the best claim."""
_WEIGHTS = np.exp(-2 * (PLACES[INSIDE, :2] ** 2).sum(1))


class Subject(NamedTuple):
    is_hand: bool
    expected: tuple[float, float] = (0, math.inf)  # the depths that it can have reached


class Layer(NamedTuple):
    near: float
    far: float
    planes: Floats  # (n, 3), to be left out
    noise: Floats


def find_layers(
    samples: Samples, subjects: Sequence[Subject], shared: Mask, outline: Mask | None
) -> list[Layer | None]:
    """What is the entity's ends at its box. Backgrounds and occluders go on past it.

    `shared` marks the samples in other boxes, and `outline` those that a segmenter gave to the entity.
    """
    z, in_view = samples.z[:, INSIDE], samples.in_view[:, INSIDE]
    weights = np.where(shared[:, INSIDE], SHARED_WEIGHT * _WEIGHTS, _WEIGHTS) * in_view
    usable, ring = z == z, np.where(shared[:, RING], np.float32("nan"), samples.z[:, RING])
    planes = Planes(np.full((len(z), PLANES, 3), np.nan, np.float32), np.zeros(len(z), np.float32))
    if outline is None:
        planes = find_planes(samples, shared)
        flat = on_plane(1 / samples.z[:, None], planes.coefficients @ PLACES.T, planes.noise[:, None, None])
        for index in range(PLANES):
            # An entity that lies flush with a plane cannot be told from it.
            rest = usable & ~flat[:, index, INSIDE]
            apart = (rest * weights).sum(1) > LEAST_SHARE * weights.sum(1)
            planes.coefficients[~apart, index] = np.nan
            usable[apart] = rest[apart]
            ring[flat[:, index, RING] & apart[:, None]] = np.nan
    else:
        usable &= outline
        weights, ring[:] = _WEIGHTS * in_view, np.nan

    bins = _bins(np.where(usable, z, np.float32("nan")))
    counts, mass, spill = _histogram(bins), _histogram(bins, weights), _histogram(_bins(ring))
    repeats = np.maximum(ACROSS**2 / np.maximum(area(samples.boxes), 1), 1)[
        :, None
    ]  # of a small box's pixels
    filled = counts >= np.maximum(2 * repeats, STRAY_SHARE * counts.max(1, keepdims=True))
    ring_size = np.maximum(samples.in_view[:, RING].sum(1), 1)
    # Glass, or something too near, leaves a hole with only the background around it.
    hollow = (z == z).sum(1) / np.maximum(in_view.sum(1), 1) < 0.6 * spill.sum(1) / ring_size

    layers: list[Layer | None] = []
    for row, subject in enumerate(subjects):
        claims = []
        for start, end in (np.flatnonzero(filled[row, 1:] != filled[row, :-1]) + 1).reshape(-1, 2).tolist():
            spilt = spill[row, start:end].sum() / ring_size[row]
            if counts[row, start:end].sum() >= LEAST_SHARE * ACROSS**2 / 2 and not (
                hollow[row] and spilt > 0.2
            ):
                fall = math.exp(-spilt / (HAND_SPILL if subject.is_hand else OBJECT_SPILL))
                claims.append((mass[row, start:end].sum() * fall, _depth(start - 0.3), _depth(end + 0.3)))
        least, (nearest, farthest) = FAMILIAR_SHARE * max(claims, default=[0])[0], subject.expected
        claims = [
            claim for claim in claims if claim[0] >= least and claim[1] < farthest and claim[2] > nearest
        ]
        found = planes.coefficients[row]
        layers.append(
            Layer(*max(claims)[1:], found[found[:, 0] == found[:, 0]], planes.noise[row]) if claims else None
        )
    return layers


def _bins(z: Floats) -> NDArray[np.intp]:
    """Each row has its own range of bins. The first of those is for NaN, and the last stays empty."""
    own = np.fmax(np.log(z / NEAREST) / BIN + 1, 0).astype(np.intp)
    return own + BINS * np.arange(len(z))[:, None]


def _depth(edge: float) -> float:
    return NEAREST * math.exp((edge - 1) * BIN)


def _histogram(bins: NDArray[np.intp], weights: Floats | None = None) -> Floats:
    sums = np.bincount(bins.ravel(), None if weights is None else weights.ravel(), BINS * len(bins))
    table = sums.reshape(-1, BINS).astype(np.float32)
    table[:, 0] = 0
    return table
