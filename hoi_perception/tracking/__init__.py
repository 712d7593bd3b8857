"""Stable ids, and smoothed boxes, roles and links."""

from .tracker import Tracker
from .tracks import Timing

__all__ = ["Timing", "Tracker"]
