"""Filters that take uneven time steps, in seconds."""

import math

import numpy as np
from numpy.typing import NDArray

from ..graph import Box

STILL_CUTOFF_HZ = 0.6
CUTOFF_HZ_PER_SPEED = 5.0  # speed is in box sizes a second
VELOCITY_SECONDS = 0.15
PREDICTION_SECONDS = 0.2


def share(step: float, time_constant: float) -> float:
    """How much of a new value a first-order low-pass filter takes in."""
    return -math.expm1(-step / time_constant)


class BoxFilter:
    """Smooths a still box hard and a moving one lightly, as the 1€ filter (Casiez et al. 2012) does."""

    def __init__(self, box: Box) -> None:
        self.smoothed = self._measured = np.array(box, dtype=np.float64)
        self._velocity = np.zeros(4)

    def update(self, box: Box, step: float) -> None:
        measured = np.array(box, dtype=np.float64)
        self._velocity += share(step, VELOCITY_SECONDS) * (
            (measured - self._measured) / step - self._velocity
        )
        size = max((box[2] - box[0] + box[3] - box[1]) / 2, 1)
        cutoff = STILL_CUTOFF_HZ + CUTOFF_HZ_PER_SPEED * np.abs(self._velocity).mean() / size
        self.smoothed = self.smoothed + share(step, 1 / (2 * math.pi * cutoff)) * (measured - self.smoothed)
        self._measured = measured

    def predict(self, ahead: float) -> NDArray[np.float64]:
        """The box moved on at a fading speed, at its last size."""
        centre_velocity = (self._velocity + self._velocity[[2, 3, 0, 1]]) / 2
        return self.smoothed + centre_velocity * PREDICTION_SECONDS * share(ahead, PREDICTION_SECONDS)
